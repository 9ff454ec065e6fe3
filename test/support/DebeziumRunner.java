import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Runs Debezium's embedded engine until standard input ends. Its properties come first on standard input, up to an
 * empty line. The argument says what becomes of the records:
 *
 * <pre>
 * print              a line for each: topic, key and value, separated by tabs
 * kafka host:port    produced to their topics, and then printed
 * count              thrown away unconverted; a line with the total after each batch
 * produce host:port  produced to their topics; a line with the total after each batch
 * </pre>
 */
public class DebeziumRunner {
  private static final PrintStream OUT =
      new PrintStream(new FileOutputStream(FileDescriptor.out), false, StandardCharsets.UTF_8);
  private static long total;

  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var properties = new Properties();
    for (String line; !(line = input.readLine()).isEmpty(); ) properties.load(new StringReader(line));

    DebeziumEngine.Builder<?> builder =
        switch (args[0]) {
          case "count" -> counting(properties);
          case "produce" -> producing(properties, producer(args[1]));
          case "kafka" -> printing(properties, producer(args[1]));
          default -> printing(properties, null);
        };
    DebeziumEngine<?> engine = builder.using(DebeziumRunner::ended).build();
    new Thread(engine).start();
    while (input.read() >= 0) {}
    engine.close();
  }

  private static DebeziumEngine.Builder<?> counting(Properties properties) {
    return DebeziumEngine.create(Connect.class)
        .using(properties)
        .notifying(
            (events, committer) -> {
              for (var event : events) committer.markProcessed(event);
              committer.markBatchFinished();
              OUT.println(total += events.size());
            });
  }

  private static DebeziumEngine.Builder<?> producing(Properties properties, KafkaProducer<String, String> producer) {
    return DebeziumEngine.create(Json.class, Json.class, Json.class)
        .using(properties)
        .notifying(
            (events, committer) -> {
              produce(producer, events);
              for (var event : events) committer.markProcessed(event);
              committer.markBatchFinished();
              OUT.println(total += events.size());
            });
  }

  private static DebeziumEngine.Builder<?> printing(Properties properties, KafkaProducer<String, String> producer) {
    return DebeziumEngine.create(Json.class, Json.class, Json.class)
        .using(properties)
        .notifying(
            (events, committer) -> {
              if (producer != null) produce(producer, events);
              for (var event : events) {
                OUT.println(event.destination() + "\t" + event.key() + "\t" + event.value());
                committer.markProcessed(event);
              }
              committer.markBatchFinished();
            });
  }

  private static KafkaProducer<String, String> producer(String broker) {
    Map<String, Object> settings = Map.of("bootstrap.servers", broker, "batch.size", 256 * 1024);
    return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
  }

  private static void produce(KafkaProducer<String, String> producer, List<ChangeEvent<String, String>> events)
      throws InterruptedException {
    var sent = new ArrayList<Future<?>>();
    for (var event : events) {
      var record = new ProducerRecord<>(event.destination(), event.key(), event.value());
      for (var header : event.<String>headers()) {
        if (header.getValue() != null)
          record.headers().add(header.getKey(), header.getValue().getBytes(StandardCharsets.UTF_8));
      }
      sent.add(producer.send(record));
    }
    try {
      for (var future : sent) future.get();
    } catch (ExecutionException error) {
      throw new IllegalStateException(error);
    }
  }

  private static void ended(boolean success, String message, Throwable error) {
    if (!success) System.err.println(message);
    if (error != null) error.printStackTrace();
    Runtime.getRuntime().halt(success ? 0 : 1);
  }
}
