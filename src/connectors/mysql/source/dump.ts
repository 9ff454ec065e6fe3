import { randomUUID } from "node:crypto";
import { FlowError } from "../../../domain/errors.ts";
import { silenceError } from "../../common/sql/error-policy.ts";
import { Connection } from "../connection.ts";
import { ER, hasErrno } from "../errors.ts";
import { literal } from "../quote.ts";
import type { Wire } from "../wire.ts";
import { type MysqlGtids, parseGtids } from "./binlog/gtids.ts";
import type { SourceContext } from "./context.ts";
import { markConnection } from "./earlier-runs.ts";
import type { Offset } from "./offset.ts";
import { binlogPurged } from "./resume.ts";

const [BINLOG_DUMP, BINLOG_DUMP_GTID] = [0x12, 0x1e];
const THROUGH_GTID = 4;
const FIRST_EVENT_AT = 4;
const HEARTBEAT_NS = 1e9;
const LONGEST_WAIT_MS = 1000;
const SILENCE_S = 15;
/** The server disconnects the older of two readers with one server id. So ours is the connection id, in this range. */
const SERVER_IDS = { first: 0xc000_0000, count: 0x4000_0000 };

/** The stream of binlog events that the server sends after COM_BINLOG_DUMP. A slow reader makes the server wait. */
export class BinlogDump {
  readonly #wire: Wire;
  /** How long we have waited since the last bytes arrived. */
  #silentMs = 0;

  constructor(
    private readonly connection: Connection,
    command: Buffer,
  ) {
    this.#wire = connection.takeOver();
    this.#wire.send([command]);
  }

  /** Returns the next event, which is valid until `fill`. Returns null if it has not fully arrived. */
  next(): Buffer | null {
    const wire = this.#wire;
    if (!wire.next()) return null;
    this.#silentMs = 0;
    if (wire.bytes[wire.from] === 0) return wire.bytes.subarray(wire.from + 1, wire.to);
    throw dumpError(wire.error());
  }

  /** Waits for more bytes, or for `wake`. Fails once the server has been silent for too long. */
  async fill(): Promise<void> {
    const wire = this.#wire;
    const [began, received] = [performance.now(), this.connection.bytesRead];
    const timer = setTimeout(() => wire.wake(), LONGEST_WAIT_MS);
    await wire.fill().finally(() => clearTimeout(timer));
    // If the timer fired late, this process was stalled, so the extra time is not counted against the server.
    this.#silentMs =
      this.connection.bytesRead > received ? 0 : this.#silentMs + Math.min(performance.now() - began, LONGEST_WAIT_MS);
    if (this.#silentMs < SILENCE_S * 1000) return;
    throw silenceError("source", `the source has sent no event or heartbeat for ${SILENCE_S} s.`);
  }

  async event(): Promise<Buffer> {
    for (;;) {
      const event = this.next();
      if (event) return event;
      await this.fill();
    }
  }

  wake(): void {
    this.#wire.wake();
  }

  close(): void {
    this.connection.close();
  }
}

/** Requests the binlog as a replica does. `forRun` marks the connection, so that a later run can end it. */
export async function openDump(
  context: SourceContext,
  { place, gtids }: Pick<Offset, "place" | "gtids">,
  forRun = true,
): Promise<BinlogDump> {
  const connection = await Connection.open(context.options);
  try {
    const settings = [
      ...["master", "source"].flatMap((word) => [
        `@${word}_binlog_checksum = @@global.binlog_checksum`,
        `@${word}_heartbeat_period = ${HEARTBEAT_NS}`,
      ]),
      `@slave_uuid = '${randomUUID()}'`,
      // With this capability, MariaDB sends its real GTID events instead of substitutes for older replicas.
      "@mariadb_slave_capability = 4",
      ...(context.mariadb && !place ? [`@slave_connect_state = ${literal(gtids)}`] : []),
    ];
    await connection.query(`set ${settings.join()}`);
    const serverId = SERVER_IDS.first + (connection.id % SERVER_IDS.count);
    if (forRun) await markConnection(connection, context.pipeline, "binlog");
    const command =
      place || context.mariadb
        ? dumpFromPosition(serverId, place?.file ?? "", place?.position ?? FIRST_EVENT_AT)
        : dumpFromGtids(serverId, (parseGtids(gtids!, false) as MysqlGtids).encode());
    return new BinlogDump(connection, command);
  } catch (error) {
    connection.close();
    throw error;
  }
}

function dumpFromPosition(serverId: number, file: string, position: number): Buffer {
  const head = Buffer.alloc(11);
  head[0] = BINLOG_DUMP;
  // The command cannot express a position past 4 GB. Such a file is read from its start, and the stream skips ahead.
  head.writeUInt32LE(position < 2 ** 32 ? position : FIRST_EVENT_AT, 1);
  head.writeUInt32LE(serverId, 7);
  return Buffer.concat([head, Buffer.from(file)]);
}

function dumpFromGtids(serverId: number, gtids: Buffer): Buffer {
  const head = Buffer.alloc(23);
  head[0] = BINLOG_DUMP_GTID;
  head.writeUInt16LE(THROUGH_GTID, 1);
  head.writeUInt32LE(serverId, 3);
  head.writeUInt32LE(FIRST_EVENT_AT, 11);
  head.writeUInt32LE(gtids.length, 19);
  return Buffer.concat([head, gtids]);
}

function dumpError(error: FlowError | null): FlowError {
  if (!error) {
    const fix = "If this repeats, look at the server's log.";
    return new FlowError("source.unavailable", "the source ended the binlog stream.", fix);
  }
  if (hasErrno(error, ER.accessDenied, ER.needsPrivilege)) {
    const fix = "GRANT REPLICATION SLAVE ON *.* to the user.";
    return new FlowError("source.privilege", "the user may not read the binlog.", fix);
  }
  // This number covers every failure to read the binlog. If our reader was replaced or killed, reconnecting helps.
  const serverMessage = error.detail ?? "";
  return hasErrno(error, ER.cannotReadLog) && !/same server_|unknown error/i.test(serverMessage)
    ? binlogPurged(serverMessage.replace(/\.$/, ""))
    : error;
}
