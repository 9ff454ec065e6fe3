import { hash } from "node:crypto";
import { FlowError } from "../../../../domain/errors.ts";
import type { EventPart, OutboxTable } from "../../../../domain/outbox.ts";
import { formatPosition } from "../../../../domain/position.ts";
import type { ChangeRecord } from "../../../../domain/record.ts";
import { decodeValue, splitLine } from "../../../../domain/row.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { parseType } from "../../../../values/type.ts";
import type { EncoderContext, TableEncoder } from "../../records/encoder.ts";
import type { RowCursor } from "../../records/row-cursor.ts";
import { Header } from "../debezium/vocabulary.ts";

/** A column's text, or the bytes of a `bytea`. */
type Stored = string | Buffer | null;

/** Makes one event of each row that is inserted into an outbox, or copied from it. */
export class OutboxEncoder implements TableEncoder {
  readonly #kinds: readonly string[];

  constructor(
    private readonly table: OutboxTable,
    private readonly context: Pick<EncoderContext, "origin" | "format">,
  ) {
    this.#kinds = table.columns.map(({ type }) => parseType(type, table.types).kind);
  }

  encode(row: RowCursor): ChangeRecord[] {
    const { operation, moment, replayed } = row.change;
    // Kept changes and dead letters may be from before the table became an outbox.
    if (operation !== "insert" && operation !== "snapshot") return [];
    const fields = splitLine(row.line()!);
    const [key, payload] = [this.#read(fields, "key"), this.#read(fields, "payload")];
    const [id = null, route = null, type = null] = (["id", "route", "type"] as const).map((part) =>
      asText(this.#read(fields, part)),
    );
    if (!id) throw this.#invalid("has no id", "Let the application give each row one, and insert this event again.");

    const { origin, format } = this.context;
    const head = JSON.stringify({ id, route, key: asText(key), type });
    // The row's id alone would not do, since two outboxes may count from 1. This stays the same in a copy.
    const digest = hash("sha256", `${formatTableName(this.table)} ${head} ${asText(payload)}`).slice(0, 32);
    return [
      {
        id: `${origin.instance}-e-${digest}`,
        table: this.table,
        position: formatPosition(moment, row.ordinal),
        route: route ?? "",
        key,
        // A receiver that takes no keys takes no headers either, so it gets all parts in one object.
        value: format.keys === "none" ? `${head.slice(0, -1)},"payload":${this.#asJson(payload)}}` : payload,
        truncates: false,
        headers: { id, ...(type !== null && { type }), ...(replayed && { [Header.replayed]: "true" }) },
      },
    ];
  }

  #read(fields: readonly string[], part: EventPart): Stored {
    const place = this.table.outbox[part];
    if (place === null) return null;
    const text = place < 0 ? undefined : decodeValue(fields[place]!);
    if (text === undefined)
      throw this.#invalid(
        `is from a row without the column for its ${part}`,
        `Name the column in the mapping's outbox.${part}, start the pipeline, and replay the dead letter.`,
      );
    return text !== null && this.#kinds[place] === "bytea" ? Buffer.from(text.slice(2), "hex") : text;
  }

  /** A document is never parsed, so each of its numbers keeps its digits. */
  #asJson(payload: Stored): string {
    const kind = this.#kinds[this.table.outbox.payload!];
    const isDocument = typeof payload === "string" && (kind === "json" || kind === "jsonb");
    return isDocument ? payload : JSON.stringify(asText(payload));
  }

  #invalid(what: string, fix: string): FlowError {
    return new FlowError("destination.event-invalid", `an event of ${formatTableName(this.table)} ${what}.`, fix);
  }
}

function asText(value: Stored): string | null {
  return Buffer.isBuffer(value) ? value.toString("base64") : value;
}
