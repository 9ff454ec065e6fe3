import { isLacking, type Shortfall, type ShortfallReader } from "../../../../domain/shortfall.ts";
import type { StructureDestination, StructureItem } from "../../../../domain/structure.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { shortDigest } from "../../../../lib/digest.ts";
import { withScope } from "../../../../lib/signals.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { USER_RELATIONS } from "../../source/catalog/relations.ts";
import type { Ends } from "../data/large-objects.ts";
import { DestinationReader } from "../destination-reader.ts";
import { Ledger } from "../ledger.ts";
import { DUMPED, type DumpedStructure } from "../source.ts";
import { Gains } from "./gains.ts";
import { lackingData } from "./lacking-data.ts";
import { readRecentChanges } from "./recent-changes.ts";

const PREPARED_TABLE = `
  select from ${USER_RELATIONS} and relkind in ('r', 'p') and not exists (
    select from syncflow.table_claims where (schema_name, table_name) = (nspname, relname) and (claim::json ->> 'created')::bool)
  limit 1`;

/** Tells an empty list from none. */
const NOTED = "";

/** Another Postgres tells by its catalog what it has gained. For any other source, the differences at the start are noted. */
export class PostgresShortfallReader implements ShortfallReader {
  constructor(
    private readonly options: ConnectionOptions,
    private readonly instance: string,
    private readonly structure: StructureDestination,
  ) {}

  async noteStart(form: string, compare: () => Promise<readonly StructureItem[]>, signal: AbortSignal): Promise<void> {
    if (form === DUMPED) return;
    await Connection.use({ ...this.options, signal }, async (connection) => {
      const ledger = new Ledger(connection, this.instance);
      if ((await ledger.notes("lacked")).size > 0 || !(await connection.findsRows(PREPARED_TABLE))) return;
      const notes = (await compare()).filter(isLacking).map(shortDigest);
      await ledger.ensure();
      await ledger.add("lacked", [NOTED, ...notes]);
    });
  }

  read: ShortfallReader["read"] = async (structure, began, signal) => {
    if (structure.form === DUMPED) return this.#readDumped(structure as DumpedStructure, began, signal);
    const { items } = await this.structure.compare(structure, signal);
    return Connection.use({ ...this.options, signal }, async (connection) => {
      const ledger = new Ledger(connection, this.instance);
      const lacked = await ledger.notes("lacked");
      const made = (await ledger.claims()).flatMap((claim) => (claim.created ? `${formatTableName(claim)}.` : []));
      const isGained = (item: StructureItem): boolean =>
        isLacking(item) && !lacked.has(shortDigest(item)) && !made.some((table) => `${item.name}.`.startsWith(table));
      return { items, gained: lacked.has(NOTED) ? items.filter(isGained) : [] };
    });
  };

  lackingData: ShortfallReader["lackingData"] = async (structure, signal) => {
    const dumped = structure as DumpedStructure;
    return structure.form === DUMPED ? this.#withEnds(dumped, signal, (ends) => lackingData(ends, dumped)) : [];
  };

  #readDumped(dumped: DumpedStructure, began: string | undefined, outer: AbortSignal): Promise<Shortfall> {
    return this.#withEnds(dumped, outer, async ({ source, destination }, signal) => {
      const reader = new DestinationReader({ ...this.options, signal }, this.instance);
      const comparison = await reader.compare(dumped);
      const { items } = await reader.report(dumped, comparison, await reader.plan(comparison));
      const claims = await new Ledger(destination, this.instance).claims();
      const isRecent = await readRecentChanges(source, dumped.structure.entries, began);
      return { items, gained: new Gains(comparison, claims, isRecent).lacking() };
    });
  }

  #withEnds<Result>(
    dumped: DumpedStructure,
    outer: AbortSignal,
    work: (ends: Ends, signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    return withScope(async (signal) => {
      const open = (options: ConnectionOptions) =>
        Connection.open({ ...options, setUp: "set search_path = pg_catalog", signal });
      const [source, destination] = await Promise.all([open(dumped.source), open(this.options)]);
      return work({ source, destination }, signal);
    }, outer);
  }
}
