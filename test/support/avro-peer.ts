import { cleanUp, temporaryFolder } from "./cleanup.ts";
import { converterClassPath, launchDebezium } from "./debezium-engine.ts";
import { waitForEngine } from "./debezium.ts";

interface Options {
  readonly broker: string;
  /** Apicurio's own API. */
  readonly registry: string;
  readonly properties: Readonly<Record<string, string>>;
}

/** Runs AvroPeer.java on a source. */
export async function startAvroPeer(source: { url: string }, { broker, registry, properties }: Options) {
  const lines = { sent: [] as string[], read: [] as string[] };
  const engine = await launchDebezium({
    url: source.url,
    folder: await temporaryFolder(),
    runner: { name: "AvroPeer", jars: await converterClassPath() },
    output: [broker, registry],
    properties,
    onLine: (line) => lines[line.slice(0, 4)]?.push(line.slice(5)),
  });
  cleanUp(() => engine.kill());
  return {
    hasSent: (topic: string) => waitForEngine(engine, `a record in ${topic}`, () => lines.sent.includes(topic)),
    /** What Java's converter reads, as the JSON of `{schema, payload}`. */
    async read(bytes: Buffer | null) {
      if (!bytes) return null;
      engine.send(bytes.toString("base64"));
      await waitForEngine(engine, "Java to read a record", () => lines.read.length > 0);
      return lines.read.shift()!;
    },
  };
}
