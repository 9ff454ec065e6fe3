import { setTimeout as sleep } from "node:timers/promises";
import type { ChangeStream, LogSink } from "../../domain/change-stream.ts";
import type { Cut } from "../../domain/cut.ts";
import type { LogPoint } from "../../domain/position.ts";
import type { SourceSession } from "../../domain/source.ts";
import type { StateStore, StoredState } from "../../domain/state-store.ts";
import type { TableName } from "../../domain/table-name.ts";
import { CUT_RETRY_MS } from "../capture/decisions.ts";
import type { FlowParts } from "../parts.ts";
import { saveMarks } from "../run/control-marks.ts";

/** Reads the log that follows a checkpoint. It delivers nothing, and a later run finds all that `skip` has not passed. */
export class LogPreview {
  #writtenId: string | null = null;
  readonly #sink: LogSink;

  static async open(
    { source, store, control }: FlowParts,
    stored: StoredState,
    epoch: number,
    signal: AbortSignal,
  ): Promise<LogPreview> {
    const session = await source.connect(epoch, signal);
    session.recallSelection?.((await store.loadOffset())?.selection);
    if (control.hadReverse?.()) session.skipReverse?.();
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

  /** Moves the checkpoint past all that `firstWritten` has read, so that the source can drop it. */
  async skip(state: StateStore): Promise<StoredState> {
    const offset = this.stream.offset();
    const stored = await saveMarks(state, this.stored, { offset });
    this.stream.acknowledge(offset);
    await this.stream.close();
    return stored;
  }

  /** Waits for a cut, and reads up to it. */
  async cut(): Promise<Cut> {
    for (; ; await sleep(CUT_RETRY_MS, null, { signal: this.signal })) {
      const cut = await this.session.cut();
      if (cut?.postponed) await cut.close();
      if (!cut || cut.postponed) continue;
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
