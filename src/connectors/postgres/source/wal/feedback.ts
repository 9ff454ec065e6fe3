import type { FlowError } from "../../../../domain/errors.ts";
import type { LogPoint } from "../../../../domain/position.ts";
import { silenceError } from "../../../common/sql/error-policy.ts";
import type { Wire } from "../../wire.ts";

/** Our `wal_sender_timeout`: how long the server waits to hear from us. When busy, it sends a keepalive halfway. */
export const SENDER_TIMEOUT_S = 15;
const SILENT_AFTER_S = 20;
const PING_AFTER_S = 3;
const PROBE_EVERY_S = 6;
const POSTGRES_EPOCH_MS = Date.UTC(2000, 0, 1);

export function toUnixMicroseconds(high: number, low: number): number {
  return high * 2 ** 32 + low + POSTGRES_EPOCH_MS * 1000;
}

export interface SilenceWatch {
  /** Asks the server, on another connection, whether the process that should answer is busy. */
  isWorking(): Promise<boolean>;
  fail(error: FlowError): void;
}

/** Sends the standby status updates that acknowledge WAL, and notices when the WAL sender goes silent. */
export class Feedback {
  /** The reader is waiting for the server. Silence counts only then. */
  waiting = false;
  #quietSeconds = 0;
  #seconds = 0;
  #wire: Wire | null = null;
  readonly #timer: NodeJS.Timeout;

  constructor(
    public flushed: LogPoint,
    signal: AbortSignal,
    private readonly watch: SilenceWatch,
  ) {
    // A paused reader does not see the server's keepalives, so the updates are sent on a timer instead of in reply.
    this.#timer = setInterval(() => this.#tick(), 1000);
    signal.addEventListener("abort", () => this.stop(), { once: true });
  }

  /** Call it when the WAL sender has started. No update is sent before that. */
  attach(wire: Wire): void {
    this.#wire = wire;
    this.send(true);
  }

  /** Call it whenever bytes arrive. */
  heard(): void {
    this.#quietSeconds = 0;
  }

  acknowledge(point: LogPoint): void {
    if (point <= this.flushed) return;
    this.flushed = point;
    this.send(false);
  }

  send(wantsReply: boolean): void {
    const status = Buffer.alloc(34);
    status.write("r");
    for (const at of [1, 9, 17]) status.writeBigUInt64BE(this.flushed, at);
    status.writeBigInt64BE(BigInt(Date.now() - POSTGRES_EPOCH_MS) * 1000n, 25);
    status[33] = Number(wantsReply);
    this.#wire?.send("d", status);
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    if (this.waiting && ++this.#quietSeconds >= SILENT_AFTER_S) {
      const message = `the replication connection has been silent for ${SILENT_AFTER_S} s.`;
      this.watch.fail(silenceError("source", message));
      return;
    }
    if (this.waiting && this.#quietSeconds % PROBE_EVERY_S === 0) void this.#probe();
    if (++this.#seconds % PING_AFTER_S === 0) this.send(this.waiting);
  }

  /** A WAL sender answers nothing while it passes over rows that it does not send, as those of a refreshed view. */
  async #probe(): Promise<void> {
    if (await this.watch.isWorking().catch(() => false)) this.heard();
  }
}
