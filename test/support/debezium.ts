import { cleanUp, temporaryFolder } from "./cleanup.ts";
import { type Engine, type EngineOptions, launchDebezium } from "./debezium-engine.ts";
import { until } from "./until.ts";

/** A record as JSON text, so that no number is rounded. */
export interface RawRecord {
  readonly topic: string;
  readonly key: string | null;
  readonly value: string | null;
}

interface Options extends Partial<Pick<EngineOptions, "properties" | "folder">> {
  /** `host:port` of a broker that it also produces to. The broker must make topics by itself, or have them. */
  readonly kafka?: string;
}

/** Runs Debezium on a source until the test ends. Its Postgres slot is `debezium_<database>`. */
export async function startDebezium(source: { url: string }, { kafka, folder, properties }: Options = {}) {
  const records: RawRecord[] = [];
  const engine = await launchDebezium({
    url: source.url,
    folder: folder ?? (await temporaryFolder()),
    output: kafka ? ["kafka", kafka] : ["print"],
    properties,
    onLine(line) {
      const [topic, key, value] = line.split("\t").map((part) => (part === "null" ? null : part));
      if (value !== undefined) records.push({ topic: topic!, key, value });
    },
  });
  cleanUp(() => engine.kill());

  const waitFor = (what: string, holds: () => unknown) => waitForEngine(engine, what, holds);
  return { records, waitFor, stop: () => engine.stop() };
}

/** Waits for a condition, and fails at once if Debezium does. */
export async function waitForEngine(engine: Engine, what: string, holds: () => unknown) {
  const isOver = async () => {
    try {
      engine.assertRunning();
    } catch {
      return true;
    }
    return holds();
  };
  await until(what, isOver).catch((cause: unknown) =>
    Promise.reject(new Error(`Debezium is stuck:\n${engine.log()}`, { cause })),
  );
  engine.assertRunning();
}

/** Parses JSON with each integer of 16 digits or more kept as `"<digits>n"`. */
export function parseExactly(json: string | null) {
  const kept = json?.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g, (token) =>
    /^-?\d{16,}$/.test(token) ? `"${token}n"` : token,
  );
  return kept === undefined ? null : JSON.parse(kept);
}
