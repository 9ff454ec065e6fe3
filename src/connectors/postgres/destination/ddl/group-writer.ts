import { isKind } from "../../../../domain/errors.ts";
import type { OwnedTable } from "../../../../domain/ownership.ts";
import type { GroupWriter, TableDescription } from "../../../../domain/table-writer.ts";
import type { Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { identifier } from "../../quote.ts";
import { describeTables, sameType, whyImpossible } from "../description.ts";
import { tryUnderSavepoint } from "../dialect.ts";
import type { ForeignKeys } from "../enforcement/foreign-keys.ts";
import { columnOf, type Layout, readLayouts } from "../layout.ts";
import { type Altering, briefly, isLockTimeout } from "./ddl-locks.ts";
import { createTable } from "./definer.ts";
import { addPrimaryKey } from "./keys.ts";
import { identifyPublished } from "./published.ts";

/** Tables and types share their names. */
const NAMES = `
  select n.oid is null as "lacksSchema", not exists (select from pg_type where typnamespace = n.oid and typname = name) as "isFree"
  from unnest($1::name[], $2::name[]) with ordinality wanted (schema, name, place)
  left join pg_namespace n on nspname = schema order by place`;

const WITHOUT_KEYS = { kind: "r", primaryKey: null, indexes: [] };

export interface GroupWriterParts {
  readonly connection: Connection;
  /** Null where the session is a replica, on which no foreign key acts. */
  readonly foreignKeys: ForeignKeys | null;
  readonly altering: Altering;
  readonly copyFinished: () => void;
  /** Tells the writer of a layout that it is about to need. */
  readonly remember: (table: OwnedTable, layout: Layout) => void;
}

export class PostgresGroupWriter implements GroupWriter {
  constructor(private readonly parts: GroupWriterParts) {}

  async survey(all: readonly Target[]): Promise<Map<Target, TableDescription | null>> {
    const { connection } = this.parts;
    const targets: Target[] = [];
    for (const target of all)
      if (!target.columns.some(({ locale }) => locale) && !(await whyImpossible(connection, target)))
        targets.push(target);
    const layouts = await readLayouts(connection, targets);
    const present = targets.flatMap((target, place) => {
      const layout = layouts[place];
      return layout && takesRowsAsItIs(layout, target) ? { target, layout } : [];
    });
    const absent = targets.filter((_, place) => !layouts[place]);
    return new Map<Target, TableDescription | null>([
      ...(await this.#creatable(absent)).map((target) => [target, null] as const),
      ...describeTables(connection, present),
    ]);
  }

  create(targets: readonly Target[], deferKeys: boolean): Promise<boolean> {
    const { connection, altering } = this.parts;
    return altering(async () => {
      const keys = deferKeys ? [] : targets.flatMap((target) => addPrimaryKey(target, WITHOUT_KEYS));
      if (!(await this.#attempt([...targets.map(createTable), ...keys]))) return false;
      const keyless = targets.filter(({ key }) => key.length === 0);
      if (keyless.length > 0) await identifyPublished(connection, keyless);
      return true;
    });
  }

  async startCopies(tables: readonly OwnedTable[]): Promise<void> {
    const { foreignKeys, altering, remember } = this.parts;
    let layouts = await this.#layoutsOf(tables);
    const linked = layouts.flatMap((layout) => (layout?.referenced || layout?.references ? layout.oid : []));
    if (foreignKeys && linked.length > 0) {
      await altering(() => foreignKeys.liftForCopies(linked));
      layouts = await this.#layoutsOf(tables);
    }
    for (const [place, layout] of layouts.entries()) if (layout) remember(tables[place]!, layout);
  }

  async buildKeys(tables: readonly OwnedTable[]): Promise<boolean> {
    const layouts = await this.#layoutsOf(tables);
    if (layouts.includes(null)) return false;
    const keys = tables.flatMap(({ target, keyPending }, place) =>
      keyPending ? addPrimaryKey(target, layouts[place]!) : [],
    );
    return keys.length === 0 || this.parts.altering(() => this.#attempt(briefly(keys)));
  }

  async copiesFinished(): Promise<void> {
    const { foreignKeys, altering, copyFinished } = this.parts;
    copyFinished();
    if (foreignKeys) await altering(() => foreignKeys.restore(false));
  }

  /** Makes the schemas that are missing. */
  async #creatable(targets: readonly Target[]): Promise<Target[]> {
    if (targets.length === 0) return [];
    const { connection } = this.parts;
    const found = await connection.query<{ lacksSchema: boolean; isFree: boolean }>(NAMES, [
      targets.map(({ schema }) => schema),
      targets.map(({ name }) => name),
    ]);
    const schemas = new Set(targets.flatMap(({ schema }, place) => (found[place]!.lacksSchema ? schema : [])));
    const creations = Array.from(schemas, (schema) => `create schema ${identifier(schema)}`);
    if (creations.length > 0 && !(await this.#attempt(creations))) return [];
    return targets.filter((_, place) => found[place]!.isFree);
  }

  #layoutsOf(tables: readonly OwnedTable[]): Promise<(Layout | null)[]> {
    return readLayouts(
      this.parts.connection,
      tables.map(({ current }) => current),
    );
  }

  #attempt(statements: readonly string[]): Promise<boolean> {
    const tolerates = (error: unknown): boolean =>
      isKind(error, "rejected") || isKind(error, "fatal") || isLockTimeout(error);
    return tryUnderSavepoint(this.parts.connection, statements.join("; "), tolerates);
  }
}

function takesRowsAsItIs(layout: Layout, { columns }: Target): boolean {
  const hasColumns = columns.every(({ name, type }) => sameType(columnOf(layout, name)?.type ?? "", type));
  return hasColumns && layout.writable && (layout.kind === "r" || layout.kind === "p");
}
