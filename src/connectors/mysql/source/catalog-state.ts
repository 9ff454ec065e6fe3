import { createHash } from "node:crypto";
import { FlowError } from "../../../domain/errors.ts";
import type { LogPoint } from "../../../domain/position.ts";
import type { SourceTable } from "../../../domain/source-table.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import type { CatalogTable } from "./catalog.ts";
import {
  cascadesOf,
  type Definition,
  fieldKeepsValues,
  type ForeignKey,
  keyPlaces,
  sameName,
  shapeOf,
} from "./definition.ts";

/**
 * What is known of a table at the stream's position. MySQL gives tables and columns no lasting ids, so SyncFlow assigns
 * them, and carries them through the DDL in the binlog. It is stored as JSON in `SourceTable.basis`.
 */
export interface CatalogState {
  readonly version: 1;
  /** After a rename, this has the new name at once. The table's shape keeps the old one until the next cut. */
  readonly definition: Definition;
  /** The id that the next added column gets. */
  readonly nextId: number;
  /** Increases whenever the table must be copied again. */
  readonly revision: number;
  /** See `CatalogTable.ancestry`. */
  readonly ancestry: readonly ForeignKey[];
  /**
   * - `current`: as the catalog showed it at the last cut.
   * - `altered`: DDL was followed since, and the next cut should confirm the result.
   * - `lost`: it must be copied again. See `TableTracker.passesOn`.
   * - `gone`: dropped, or renamed out of the selection.
   */
  readonly state: "current" | "altered" | "lost" | "gone";
}

type Described = Pick<CatalogTable, "definition" | "ancestry">;

export function catalogStateOf({ basis }: SourceTable): CatalogState {
  const parsed = JSON.parse(basis) as CatalogState;
  if (parsed.version === 1) return parsed;
  throw new FlowError("source.basis-version", "the checkpoint was written by a newer build.", "Upgrade SyncFlow.");
}

/**
 * Gives the catalog's tables and columns the ids of the `known` ones with the same names, and new ids to the rest. Both
 * lists must show the same position in the binlog.
 */
export function assignIds(tables: readonly Described[], known: readonly SourceTable[], point: LogPoint): SourceTable[] {
  const present = new Map<string, { id: string; catalog: CatalogState }>();
  // A table that took a dropped table's name also takes its id, as at the end of an online schema migration.
  const dropped: typeof present = new Map();
  for (const table of known) {
    const entry = { id: table.shape.id, catalog: catalogStateOf(table) };
    if (entry.catalog.state === "gone") dropped.set(formatTableName(table.shape), entry);
    else present.set(formatTableName(entry.catalog.definition), entry);
  }
  return tables.map((table) => {
    const name = formatTableName(table.definition);
    const earlier = present.get(name) ?? dropped.get(name);
    const id = earlier?.id ?? createHash("sha256").update(`${point} ${name}`).digest("hex").slice(0, 16);
    const catalog = nextState(table, earlier?.catalog);
    const shape = { ...shapeOf(id, catalog.definition), ...cascadesOf(catalog.definition, catalog.ancestry) };
    return { shape, basis: JSON.stringify(catalog) };
  });
}

function nextState({ definition: read, ancestry }: Described, earlier: CatalogState | undefined): CatalogState {
  let nextId = earlier?.nextId ?? 1;
  const fields = read.fields.map((field) => ({
    ...field,
    id: earlier?.definition.fields.find(({ name }) => sameName(name, field.name))?.id ?? nextId++,
  }));
  const definition = { ...read, fields, key: keyPlaces(read).map((place) => fields[place]!.id) };
  const revision = earlier ? earlier.revision + Number(!rowsStillValid(earlier, definition, ancestry)) : 0;
  return { version: 1, definition, nextId, revision, ancestry, state: "current" };
}

function rowsStillValid(earlier: CatalogState, now: Definition, ancestry: readonly ForeignKey[]): boolean {
  const { state, definition: before } = earlier;
  if (state === "lost" || state === "gone" || before.fields.length !== now.fields.length) return false;
  if (before.key.join() !== now.key.join() || JSON.stringify(earlier.ancestry) !== JSON.stringify(ancestry))
    return false;
  return before.fields.every((field, place) => {
    const current = now.fields[place]!;
    return field.id === current.id && fieldKeepsValues(field, current, now.key.includes(field.id));
  });
}
