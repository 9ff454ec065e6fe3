import type { StructureReport } from "../../../domain/structure.ts";
import { Mutex } from "../../../lib/mutex.ts";
import type { ExternalProgram } from "../../common/connector.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { isRefusal } from "./build/workers.ts";
import { Ledger } from "./ledger.ts";
import { Comparison } from "./plan/comparison.ts";
import { type Plan, planChanges } from "./plan/plan.ts";
import { reportOf } from "./plan/report.ts";
import { readingOptions, readStructure } from "./read/read.ts";
import { readStamp } from "./read/stamp.ts";
import type { Structure } from "./read/structure.ts";
import { databaseSettings, type DumpedStructure } from "./source.ts";

/** Compares the destination with a source's structure, and changes nothing. Its connection closes with the options' signal. */
export class DestinationReader {
  #connection: Promise<Connection> | null = null;
  /** pg_dump takes seconds for a large schema, so it runs again only after a change. */
  #last: { readonly stamp: string; readonly structure: Structure } | null = null;
  readonly #reading = new Mutex();

  constructor(
    private readonly options: ConnectionOptions,
    private readonly instance: string,
  ) {}

  read(program: ExternalProgram): Promise<Structure> {
    return this.#reading.run(async () => {
      const connection = await this.#connect();
      const stamp = `${program.bin} ${await readStamp(connection)}`;
      if (this.#last?.stamp !== stamp)
        this.#last = { stamp, structure: await readStructure(connection, this.options, program) };
      return this.#last.structure;
    });
  }

  async compare(dumped: DumpedStructure): Promise<Comparison> {
    const structure = await this.read(dumped.program);
    const ledger = new Ledger(await this.#connect(), this.instance);
    return new Comparison(dumped.structure, dumped.leftOut, structure, {
      carried: await ledger.notes("carried"),
      made: await ledger.notes("made"),
      matches: new Set([...dumped.matches, ...(await ledger.notes("match"))]),
      claims: await ledger.claims(),
    });
  }

  async plan(comparison: Comparison): Promise<Plan> {
    const connection = await this.#connect();
    // A table that cannot be read may well have rows.
    return planChanges(comparison, (query) =>
      connection.findsRows(query).catch((error: unknown) => isRefusal(error) || Promise.reject(error)),
    );
  }

  async report(dumped: DumpedStructure, comparison: Comparison, plan: Plan): Promise<Omit<StructureReport, "ok">> {
    const present = await databaseSettings(await this.#connect());
    return reportOf(comparison, plan, { wanted: dumped.settings, present });
  }

  #connect(): Promise<Connection> {
    return (this.#connection ??= Connection.open(readingOptions(this.options)));
  }
}
