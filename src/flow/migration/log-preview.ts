import { setTimeout as sleep } from "node:timers/promises";
import type { LogPoint } from "../../domain/position.ts";
import type { ChangeStream, Cut, LogSink, SourceSession } from "../../domain/source.ts";
import type { StoredState } from "../../domain/state-store.ts";
import type { TableName } from "../../domain/table-name.ts";
import { CUT_RETRY_MS } from "../capture/decisions.ts";
import type { FlowParts } from "../parts.ts";

/** Reads the log that follows a checkpoint. It delivers and acknowledges nothing, so a later run still finds it all. */
export class LogPreview {
  #writtenId: string | null = null;
  readonly #sink: LogSink;

  static async open(
    { source, store }: FlowParts,
    stored: StoredState,
    epoch: number,
    signal: AbortSignal,
  ): Promise<LogPreview> {
    const session = await source.connect(epoch, signal);
    session.recallSelection?.((await store.loadOffset())?.selection);
    const known = stored.tables.map(({ state }) => state.source);
    return new LogPreview(session, await session.stream(stored.checkpoint.offset, known), stored, signal);
  }

  private constructor(
    private readonly session: SourceSession,
    private readonly stream: ChangeStream,
    private readonly stored: StoredState,
    private readonly signal: AbortSignal,
  ) {
    const note = (tableId: string): void => void (this.#writtenId ??= tableId);
    const ignore = (): void => {};
    this.#sink = {
      full: false,
      change: note,
      truncate: note,
      invalidate: note,
      gap: note,
      outdate: ignore,
      mapsColumns: () => false,
      holdsRows: () => false,
      begin: ignore,
      commit: ignore,
      cascade: ignore,
      reshape: ignore,
      appear: ignore,
      reject: ignore,
      outline: async () => null,
    };
  }

  /** The first captured table that was written since the checkpoint, if any. */
  async firstWritten(): Promise<TableName | null> {
    await this.#readUpTo(await this.session.mark(), () => this.#writtenId !== null);
    const shapes = this.stored.tables.map(({ state }) => state.source.shape);
    return shapes.find(({ id }) => id === this.#writtenId) ?? null;
  }

  /** Waits for a cut, and reads up to it. */
  async cut(): Promise<Cut> {
    for (; ; await sleep(CUT_RETRY_MS, null, { signal: this.signal })) {
      const cut = await this.session.cut();
      if (!cut) continue;
      await this.#readUpTo(cut.point, () => false);
      this.stream.follow(cut.tables);
      return cut;
    }
  }

  async #readUpTo(point: LogPoint, enough: () => boolean): Promise<void> {
    const { stream, signal } = this;
    while ((stream.inTransaction || stream.point < point) && !enough()) {
      signal.throwIfAborted();
      await stream.read(this.#sink, point);
    }
  }
}
