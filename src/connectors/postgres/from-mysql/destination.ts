import { MYSQL_FORM, type MysqlStructure } from "../../../domain/mysql-structure.ts";
import type { DestinationDefinition } from "../../../domain/pipeline.ts";
import type {
  LevelOptions,
  LevelOutcome,
  SourceStructure,
  StructureBuilder,
  StructureDestination,
  StructureStage,
} from "../../../domain/structure.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { qualified } from "../quote.ts";
import { Workers, type WorkersParts } from "../structure/build/workers.ts";
import { BUILDING_CONNECTIONS } from "../structure/destination.ts";
import { serverMajor } from "../structure/read/read.ts";
import { CarriedParts } from "./carried-parts.ts";
import { unguarding } from "./cascade-guards.ts";
import { compareStructure } from "./comparison.ts";
import { Levelling } from "./levelling.ts";
import { reportOn } from "./report.ts";
import type { RuleLiftingWriter } from "./writer.ts";

/** A column loses its statistics when it gets another type. */
const WITHOUT_STATISTICS = `
  select c.oid::regclass::text from pg_class c join pg_namespace n on n.oid = relnamespace
  where c.oid in (select to_regclass(name) from unnest($1::text[]) name) and pg_relation_size(c.oid) > 0
    and (select count(*) from pg_stats where schemaname = nspname and tablename = relname)
      < (select count(*) from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped)`;

/** A Postgres destination's side of a structure that comes from MySQL or MariaDB. */
export function mysqlStructureDestination(options: ConnectionOptions, instance: string): StructureDestination {
  return {
    accepts: (form) => form === MYSQL_FORM,
    version: (signal) => Connection.use({ ...options, signal }, serverMajor),
    // Nothing keeps such a pipeline from starting. What cannot be carried is listed.
    check: async () => [],
    compare: (structure, signal) =>
      Connection.use({ ...options, signal }, async (connection) =>
        reportOn(await compareStructure(connection, instance, structure as MysqlStructure, true)),
      ),
  };
}

/** For a pipeline that is being deleted. What the application needs stays. */
export async function leaveMysqlStructure(connection: Connection, instance: string): Promise<void> {
  await new CarriedParts(connection, instance).remove();
  await connection.script(unguarding(instance));
}

/** The writer makes the tables and their keys, as in any pipeline. This adds all the rest, after the rows. */
export class MysqlStructureBuilder implements StructureBuilder {
  private readonly parts: WorkersParts;
  private readonly writer: RuleLiftingWriter;

  constructor(
    { writer, ...parts }: Omit<WorkersParts, "connections"> & { readonly writer: RuleLiftingWriter },
    { copyConnections = BUILDING_CONNECTIONS }: DestinationDefinition,
  ) {
    this.parts = { ...parts, connections: copyConnections };
    this.writer = writer;
  }

  get disturbed(): boolean {
    return this.writer.disturbed;
  }

  async prepare(): Promise<void> {}

  async level(structure: SourceStructure, options: LevelOptions): Promise<LevelOutcome> {
    const { instance } = this.parts.own.pipeline;
    const outcome = await Workers.use(this.parts, (workers) =>
      new Levelling(workers, instance, structure as MysqlStructure).run(options),
    ).finally(() => this.writer.forgetCatalog());
    this.writer.disturbed = false;
    return outcome;
  }

  fill(structure: SourceStructure, entered: (stage: StructureStage) => void): Promise<void> {
    const names = (structure as MysqlStructure).tables.map(({ target }) => qualified(target));
    return Workers.use(this.parts, async (workers) => {
      const tables = await workers.main.column(WITHOUT_STATISTICS, [names]);
      if (tables.length > 0) entered("statistics");
      await workers.share(tables.map((table) => (connection) => connection.attempt(`analyze ${table}`, "42P01")));
    });
  }

  // The binlog has all of MySQL's data, and the cutover itself moves the counters on.
  async carryUnlogged(): Promise<never[]> {
    return [];
  }
}
