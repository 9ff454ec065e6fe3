import { randomBytes } from "node:crypto";
import type { LogPoint } from "../../../../domain/position.ts";
import type { Connection } from "../../connection.ts";
import { literal } from "../../quote.ts";
import type { Wire } from "../../wire.ts";
import { formatLsn } from "../offset.ts";
import { type Decoding, protocolOptions } from "../slot.ts";
import { peek, recoverFrom, skipTo } from "./replies.ts";

const COPY_OUT = 0x48;
/** The rest of a round goes to a temporary file. That is no slower than memory, but filling much memory first is. */
const ROUND_MEMORY = "16MB";

/** A temporary slot, and the connection that owns it and reads rounds from it. */
export class RoundSlot {
  readonly name = `syncflow_backlog_${randomBytes(8).toString("hex")}`;
  /** How many transactions the slot had streamed by the end of its last round. */
  streamed = 0;
  #created = false;

  constructor(readonly connection: Connection) {}

  async copyFrom(slot: string): Promise<void> {
    await this.drop();
    this.#created = true;
    this.streamed = 0;
    await this.connection.script(`select pg_copy_logical_replication_slot(${literal(slot)}, '${this.name}', true)`);
  }

  async drop(): Promise<void> {
    // The slot may be gone already, because the server drops temporary slots at an error.
    const drop = `select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = '${this.name}'`;
    if (this.#created) await this.connection.script(drop);
    this.#created = false;
  }

  /**
   * Resolves once the first message up to `end` can be read, one in each row of a binary COPY. The server decodes the
   * whole round before it sends a row. So if it refuses the round, as under `temp_file_limit`, nothing has been read.
   */
  async decode(end: LogPoint, decoding: Decoding, streamPastBytes: number): Promise<Wire> {
    const { connection } = this;
    const options = Object.entries(protocolOptions(decoding)).flat().map(literal).join(", ");
    const wire = connection.takeOver();
    const fill = (): Promise<void> => wire.fill();
    const threshold = Math.ceil(streamPastBytes / 1024);
    const lowerThreshold = `select set_config(name, least(setting::int, ${threshold})::text, true)
      from pg_settings where name = 'logical_decoding_work_mem';`;
    wire.query(`set local work_mem = '${ROUND_MEMORY}'; ${decoding.streams ? lowerThreshold : ""}
      copy (select data from pg_logical_slot_get_binary_changes('${this.name}', '${formatLsn(end)}', null, ${options}))
      to stdout (format binary)`);
    const refusal = await connection.watched(
      skipTo(wire, COPY_OUT, fill).then((failure) => failure ?? peek(wire, fill)),
    );
    if (!refusal) return wire;
    await connection.watched(recoverFrom(refusal, connection, wire, fill));
    throw refusal;
  }
}
