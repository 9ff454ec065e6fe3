import type { Connection } from "../connection.ts";
import { ensureCarriedPartsTable, hasCarriedPartsTable } from "../destination/own-tables.ts";
import { idOf, type Present, readPresent } from "./present.ts";

/** Says that a part is the pipeline's own, so that it may be dropped. Any other is the rule of the table's owner. */
export interface CarriedPart extends Pick<Present, "relation" | "kind" | "name"> {
  /** A digest of what was wanted, and what the catalog showed after that. Both are null until it has been tried. */
  readonly wanted: string | null;
  readonly printed: string | null;
  /** What it lacks of the source's, or why it is missing. */
  readonly shortfall: string | null;
}

const GIVEN =
  "json_to_recordset($2) given (relation oid, kind text, name text, wanted text, printed text, shortfall text)";

/** The record of what a pipeline has carried from a MySQL source. */
export class CarriedParts {
  constructor(
    private readonly connection: Connection,
    private readonly instance: string,
  ) {}

  /** By `idOf`. */
  async read(): Promise<Map<string, CarriedPart>> {
    if (!(await hasCarriedPartsTable(this.connection))) return new Map();
    const query = `select relation::oid, kind, name, wanted, printed, shortfall from syncflow.carried_parts where instance = $1`;
    const parts = await this.connection.query<CarriedPart>(query, [this.instance]);
    return new Map(parts.map((part) => [idOf(part), part]));
  }

  /** Those that the catalog shows. */
  async present(): Promise<Present[]> {
    const records = await this.read();
    const relations = Array.from(records.values(), ({ relation }) => relation);
    return records.size === 0
      ? []
      : (await readPresent(this.connection, relations)).filter((part) => records.has(idOf(part)));
  }

  async save(parts: readonly CarriedPart[]): Promise<void> {
    if (parts.length === 0) return;
    await ensureCarriedPartsTable(this.connection);
    await this.connection.query(
      `insert into syncflow.carried_parts select $1, given.* from ${GIVEN} on conflict (instance, relation, kind, name)
       do update set wanted = excluded.wanted, printed = excluded.printed, shortfall = excluded.shortfall`,
      [this.instance, JSON.stringify(parts)],
    );
  }

  async forget(parts: readonly Pick<Present, "relation" | "kind" | "name">[]): Promise<void> {
    if (parts.length === 0) return;
    await this.connection.query(
      `delete from syncflow.carried_parts p using ${GIVEN}
       where instance = $1 and (p.relation::oid, p.kind, p.name) = (given.relation, given.kind, given.name)`,
      [this.instance, JSON.stringify(parts)],
    );
  }

  /** The writer would put back a key that it has lifted, although the source may have dropped it since. */
  async takeLiftedKeys(): Promise<void> {
    if (!(await hasCarriedPartsTable(this.connection))) return;
    await this.connection.query(
      `delete from syncflow.lifted_keys k using syncflow.carried_parts p
       where p.instance = $1 and kind = 'foreign key' and (referencing, k.name) = (relation, p.name)`,
      [this.instance],
    );
  }

  /** For a pipeline that is being deleted. The parts themselves stay. */
  async remove(): Promise<void> {
    if (await hasCarriedPartsTable(this.connection))
      await this.connection.query("delete from syncflow.carried_parts where instance = $1", [this.instance]);
  }
}
