import { formatTableName, sameTable, type TableName } from "../../../domain/table-name.ts";
import type { ChangeEvent } from "../../common/formats/debezium/decode/event.ts";
import { Malformed } from "../../common/formats/debezium/decode/malformed.ts";
import type { PartitionOffset } from "./offset.ts";

/** A tombstone follows its delete closely, so only the latest deletes are remembered. */
const MAX_DELETES = 1000;

/**
 * A tombstone usually repeats the delete before it. But compaction keeps only a key's last record, and then the
 * tombstone is all that tells of the delete. It has no envelope, so its table must be found from what else is known.
 */
export class Tombstones {
  readonly #deletedKeys = new Set<string>();

  constructor(
    private readonly topic: string,
    /** See `PartitionOffset.table`. */
    public table: PartitionOffset["table"],
  ) {}

  /** Call it for each change in the partition, in order. */
  note({ table, operation }: ChangeEvent, key: Buffer | null): void {
    if (this.table === undefined) this.table = table;
    else if (this.table && !sameTable(this.table, table)) this.table = null;
    if (!key || (operation !== "delete" && this.#deletedKeys.size === 0)) return;
    const text = key.toString("latin1");
    this.#deletedKeys.delete(text);
    if (operation === "delete") this.#deletedKeys.add(text);
    if (this.#deletedKeys.size > MAX_DELETES) this.#deletedKeys.delete(this.#deletedKeys.values().next().value!);
  }

  repeatsDelete(key: Buffer): boolean {
    return this.#deletedKeys.delete(key.toString("latin1"));
  }

  /** `identifier` is the table as the key names it, if it does. Undefined if no row of the table was ever read. */
  tableOf(identifier: string | undefined, known: Iterable<TableName>): TableName | undefined {
    if (identifier === undefined && this.table) return this.table;
    if (identifier === undefined && this.table === null) {
      const fix = "Delete the row in the destination by hand, and discard the dead letter.";
      throw new Malformed("it is a tombstone without its delete, on a topic of several tables", fix);
    }
    // Debezium ends a topic's name, and a key's identifier, with the table's schema and name.
    return [...known].find(({ schema, name }) => `.${identifier ?? this.topic}`.endsWith(`.${schema}.${name}`));
  }
}

/** The tables of which a change has been read, in any run. */
export class KnownTables {
  readonly #tables = new Map<string, TableName>();
  #last: TableName | undefined;

  constructor(stored: readonly TableName[]) {
    for (const { schema, name } of stored) this.add({ schema, name });
  }

  get isEmpty(): boolean {
    return this.#tables.size === 0;
  }

  add(table: TableName): void {
    if (!this.#last || !sameTable(this.#last, table)) this.#tables.set(formatTableName(table), (this.#last = table));
  }

  [Symbol.iterator](): Iterator<TableName> {
    return this.#tables.values();
  }
}
