import io.apicurio.registry.utils.converter.AvroConverter;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.transforms.ExtractNewRecordState;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;

/**
 * Debezium with Java's own converters. The arguments are a broker and Apicurio's URL. The engine's properties come
 * first on standard input, up to an empty line. Each change is produced in several forms, to topics that begin with the
 * form's name, and then `sent TOPIC` is printed.
 *
 * <p>Each further line is an Avro key or value in base64. It is read as a consumer would, and printed as `read JSON`.
 */
public class AvroPeer {
  private record Form(String name, ExtractNewRecordState<SourceRecord> flatten, Converter key, Converter value) {}

  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var properties = new Properties();
    for (String line; !(line = input.readLine()).isEmpty(); ) properties.load(new StringReader(line));

    var producer =
        new KafkaProducer<>(Map.of("bootstrap.servers", args[0]), new ByteArraySerializer(), new ByteArraySerializer());
    var forms =
        List.of(
            new Form("avro", null, avro(args[1], true), avro(args[1], false)),
            new Form("flatavro", flatten("tombstone", ""), avro(args[1], true), avro(args[1], false)),
            new Form("flatjson", flatten("rewrite", "op,table,source.ts_ms"), json(true, true), json(true, false)),
            new Form("flatbare", flatten("rewrite-with-tombstone", ""), json(false, true), json(false, false)));
    var engine =
        DebeziumEngine.create(Connect.class)
            .using(properties)
            .notifying(
                event -> {
                  for (var form : forms) produce(producer, form, event.value());
                  System.out.println("sent " + event.destination());
                })
            .using(
                (success, message, error) -> {
                  if (error != null) error.printStackTrace();
                  Runtime.getRuntime().halt(success ? 0 : 1);
                })
            .build();
    new Thread(engine).start();

    var consumer = avro(args[1], false);
    var printer = json(true, false);
    try {
      for (String line; (line = input.readLine()) != null; ) {
        var data = consumer.toConnectData("topic", Base64.getDecoder().decode(line));
        System.out.print("read ");
        System.out.writeBytes(printer.fromConnectData("topic", data.schema(), data.value()));
        System.out.println();
      }
    } finally {
      engine.close();
    }
  }

  private static void produce(KafkaProducer<byte[], byte[]> producer, Form form, SourceRecord change) {
    var record = form.flatten() == null ? change : form.flatten().apply(change);
    if (record == null) return;
    var topic = form.name() + record.topic();
    var key = record.key() == null ? null : form.key().fromConnectData(topic, record.keySchema(), record.key());
    var value =
        record.value() == null ? null : form.value().fromConnectData(topic, record.valueSchema(), record.value());
    var sent = new ProducerRecord<>(topic, key, value);
    try (var headers = new SimpleHeaderConverter()) {
      for (var header : record.headers())
        sent.headers()
            .add(header.key(), headers.fromConnectHeader(topic, header.key(), header.schema(), header.value()));
      producer.send(sent).get();
    } catch (Exception error) {
      throw new IllegalStateException(error);
    }
  }

  private static ExtractNewRecordState<SourceRecord> flatten(String deletes, String fields) {
    var transform = new ExtractNewRecordState<SourceRecord>();
    transform.configure(
        Map.of("delete.tombstone.handling.mode", deletes, "add.fields", fields, "replace.null.with.default", "false"));
    return transform;
  }

  private static Converter avro(String registry, boolean isKey) {
    var settings = new HashMap<String, Object>();
    settings.put("apicurio.registry.url", registry);
    settings.put("apicurio.registry.auto-register", "true");
    settings.put("apicurio.registry.as-confluent", "true");
    settings.put("apicurio.registry.id-handler", "io.apicurio.registry.serde.Legacy4ByteIdHandler");
    settings.put("apicurio.registry.headers.enabled", "false");
    settings.put("apicurio.registry.use-id", "contentId");
    settings.put("apicurio.registry.dereference-schema", "true");
    var converter = new AvroConverter<>();
    converter.configure(settings, isKey);
    return converter;
  }

  private static Converter json(boolean schemas, boolean isKey) {
    var converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", schemas, "replace.null.with.default", false), isKey);
    return converter;
  }
}
