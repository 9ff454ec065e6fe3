import { type Finding, finding, FlowError } from "../../domain/errors.ts";
import { type EventPart, OUTBOX_COLUMNS, type OutboxPlaces } from "../../domain/outbox.ts";
import type { Mapping } from "../../domain/pipeline.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { Shape } from "../../domain/table.ts";

/** Finds the columns that an outbox's events are made of. */
export class OutboxColumns {
  /** The ids that the mapping's names had when the run began. By them, the backlog's columns are found under older names. */
  readonly #ids = new Map<string, number>();
  readonly #names: readonly (readonly [EventPart, string | null])[];
  readonly #renames = new Map<EventPart, Finding>();

  constructor({ outbox }: Mapping) {
    this.#names = Object.entries({ ...OUTBOX_COLUMNS, ...outbox }) as [EventPart, string | null][];
  }

  /** Takes the table as the source has it now, and fails unless it has each column. */
  adopt(present: Shape): void {
    this.check(present);
    for (const { id, name } of present.columns) this.#ids.set(`${present.id} ${name}`, id);
  }

  /** `sent` is the table's shape after its mapping and the rules. */
  check(source: Shape, sent = source): void {
    for (const [part, name] of this.#names) {
      if (name === null) continue;
      const column = sent.columns.find((each) => each.name === name);
      if (!source.columns.some((each) => each.name === name)) throw missing(source, part, name);
      if (!column) throw unusable(source, part, name, "its mapping or a rule drops it", "Keep the column");
      if (column.unlogged)
        throw unusable(source, part, name, "the log lacks its generated values", "Make it a plain column");
    }
  }

  /**
   * Fails if a column is dropped, unless it is known to come back. The events in between are then dead letters. A rename
   * only gets a warning, since a backlog in which the name goes and comes back must be readable.
   */
  checkChange(known: Shape, current: Shape): void {
    for (const [part, name] of this.#names) {
      if (name === null) continue;
      const [before, now] = [known, current].map((shape) => shape.columns[this.#placeOf(shape, name)]);
      if (now?.name === name) this.#renames.delete(part);
      else if (now && before && now.name !== before.name && (before.name === name || this.#renames.has(part)))
        this.#renames.set(part, renamed(current, part, name, now.name));
      if (before && !now && (this.#ids.get(`${known.id} ${name}`) ?? before.id) === before.id)
        throw missing(current, part, name);
    }
  }

  warnings(): Finding[] {
    return [...this.#renames.values()];
  }

  placesIn(shape: Shape): OutboxPlaces {
    const places = this.#names.map(([part, name]) => [part, name === null ? null : this.#placeOf(shape, name)]);
    return Object.fromEntries(places) as OutboxPlaces;
  }

  /** The name comes first: a column that has taken it over is the one that the application writes. */
  #placeOf({ id: tableId, columns }: Shape, name: string): number {
    const place = columns.findIndex((column) => column.name === name);
    return place >= 0 ? place : columns.findIndex(({ id }) => id === this.#ids.get(`${tableId} ${name}`));
  }
}

function missing(table: Shape, part: EventPart, name: string): FlowError {
  const lookalike = table.columns.find(
    (column) => column.name.toLowerCase().replaceAll("_", "") === name.toLowerCase(),
  );
  const orNone = part === "id" || part === "payload" ? "" : `, or do without it: outbox: { ${part}: null }`;
  return new FlowError(
    "pipeline.mapping-missing-column",
    `the outbox ${formatTableName(table)} has no column "${name}" for its events' ${part}.`,
    `Add the column, or name another in the mapping: outbox: { ${part}: ${lookalike?.name ?? "COLUMN"} }${orNone}.`,
  );
}

function renamed(table: Shape, part: EventPart, name: string, now: string): Finding {
  return finding(
    "warning",
    "pipeline.outbox-column-renamed",
    table,
    `the column "${name}" of the outbox ${formatTableName(table)} was renamed to "${now}". Its events go on, but the next start or reconnect will fail.`,
    `Name the column in the mapping: outbox: { ${part}: ${now} }. That edit sends nothing again.`,
  );
}

function unusable(table: Shape, part: EventPart, name: string, why: string, fix: string): FlowError {
  return new FlowError(
    "pipeline.mapping-missing-column",
    `the outbox ${formatTableName(table)} takes its events' ${part} from the column "${name}", and ${why}.`,
    `${fix}, or name another in the mapping: outbox: { ${part}: COLUMN }.`,
  );
}
