// Reads what the tables are. A view's comment names the pipeline that made it and a record, under which the journal
// has the table's layout and its ownership. So replacing the view changes all three in one step.

import type { Ownership, TableOwner, TableUse } from "../../domain/ownership.ts";
import type { PipelineIdentity } from "../../domain/pipeline.ts";
import type { Client } from "./client.ts";
import { LAYOUT, PIPELINE, readEntries, STATE } from "./journal.ts";
import { columnType, type Layout } from "./layout.ts";
import { listOf, literal } from "./quote.ts";

export const OWNERSHIP = "ownership:";
export const USE = "use:";
/** With a merged table's name, the entry that has the union of its columns. */
export const WHOLE = "whole:";
export const IN_DATABASE = "database = currentDatabase()";

/** Stored as JSON. The name in its target may be an earlier one, since the view's own name counts. */
export interface OwnershipRecord {
  readonly ownership: Ownership;
  /** Statements that remove what the view before this one needed. */
  readonly cleanup: readonly string[];
}

export interface View {
  readonly name: string;
  readonly instance: string;
  readonly record: string;
}

/** `view` is null if SyncFlow did not make it. `layout` is null then too, and also if the rows or their key are gone. */
export interface FoundTable {
  readonly view: View | null;
  readonly layout: Layout | null;
}

export function commentFor({ instance, record }: Omit<View, "name">): string {
  return `SyncFlow ${instance} ${record}`;
}

/** By name, the tables that exist. Without `names` they are all of the database's, but for SyncFlow's own. */
export async function readViews(client: Client, names?: readonly string[]): Promise<Map<string, View | null>> {
  const rows = await client.rows<Record<"name" | "comment", string>>(`select name, comment from system.tables
    where ${IN_DATABASE} and ${names ? `name in ${listOf(names)}` : "not startsWith(name, 'syncflow_new_')"}`);
  return new Map(
    rows.map(({ name, comment }) => {
      const [, instance, record] = /^SyncFlow (\S+) (\w+)$/.exec(comment) ?? [];
      return [name, instance && record ? { name, instance, record } : null];
    }),
  );
}

/** A stored column that someone has dropped or retyped is left out of its layout. */
export async function readTables(client: Client, names: readonly string[]): Promise<Map<string, FoundTable>> {
  const views = await readViews(client, names);
  const entry = await readEntries(
    client,
    [...views.values()].flatMap((view) => (view ? LAYOUT + view.record : [])),
  );
  const tables = Array.from(views, ([name, view]) => ({
    name,
    view,
    stored: view && parsed<Layout>(entry("", LAYOUT + view.record)),
  }));
  const storages = tables.flatMap(({ stored }) => stored?.storage ?? []);
  const select = `select concatWithSeparator(' ', table, name, type) as text from system.columns where ${IN_DATABASE} and table in ${listOf(storages)}`;
  const present = new Set(
    (storages.length > 0 ? await client.rows<{ text: string }>(select) : []).map(({ text }) => text),
  );
  return new Map(
    tables.map(({ name, view, stored }): [string, FoundTable] => {
      if (!stored) return [name, { view: null, layout: null }];
      const columns = stored.columns.filter((each) =>
        present.has(`${stored.storage} ${each.stored} ${columnType(each)}`),
      );
      const hasKey = stored.key.every((wanted) => columns.some((each) => each.stored === wanted));
      return [name, { view, layout: hasKey && columns.length > 0 ? { ...stored, columns } : null }];
    }),
  );
}

export async function readTable(client: Client, name: string): Promise<FoundTable | undefined> {
  return (await readTables(client, [name])).get(name);
}

/** By the views' names. A view whose pipeline was removed has no owner. */
export async function readOwners(
  client: Client,
  asking: PipelineIdentity,
  views: readonly (View | null | undefined)[],
): Promise<Map<string, TableOwner>> {
  const made = views.flatMap((view) => view ?? []);
  const entry = await readEntries(
    client,
    made.flatMap(({ record }) => [OWNERSHIP + record, PIPELINE]),
  );
  const owned = made.flatMap((view) => {
    const record = parsed<OwnershipRecord>(entry(view.instance, OWNERSHIP + view.record));
    return record ? { ...view, ownership: named(record.ownership, view, client) } : [];
  });
  const use = await readEntries(
    client,
    owned.map(({ ownership }) => USE + ownership.target.id),
  );
  return new Map(
    owned.map(({ name, instance, ownership }) => {
      const { id, tenant } = ownership.target;
      const owner: TableOwner = {
        pipelineId: entry(instance, PIPELINE) ?? "",
        isThisPipeline: instance === asking.instance,
        retired: !tenant && (id === "" || (parsed<TableUse>(use(instance, USE + id))?.retired ?? false)),
        ownership,
        removal: removalOf(instance),
      };
      return [name, owner];
    }),
  );
}

/** See `TableOwner.removal`. */
export function removalOf(instance: string): string {
  return `ALTER TABLE ${STATE} DELETE WHERE instance = ${literal(instance)};`;
}

export function named(ownership: Ownership, { name }: View, { address }: Client): Ownership {
  return { ...ownership, target: { ...ownership.target, schema: address.database, name } };
}

function parsed<Value>(json: string | undefined): Value | undefined {
  return json === undefined ? undefined : (JSON.parse(json) as Value);
}
