import type { ChangeStream, LogSink } from "../../../../domain/change-stream.ts";
import type { LogPoint } from "../../../../domain/position.ts";
import type { SourceTable } from "../../../../domain/source-table.ts";
import { catalogStateOf } from "../catalog/catalog-state.ts";

/** By major version, the first minor one whose decoder sees a publication's change in transactions that were open. */
const FIRST_SOUND_MINOR: Readonly<Record<number, number>> = { 14: 18, 15: 13, 16: 9, 17: 5 };

export function decoderGoesStale(version: number): boolean {
  return version % 10_000 < (FIRST_SOUND_MINOR[Math.floor(version / 10_000)] ?? 0);
}

/**
 * A stream for a server whose decoder goes stale. If a table joins a publication while a transaction writes to it, such
 * a decoder remembers the table as unpublished, and leaves out all its later changes. That transaction has ended by the
 * cut that shows the table, so a decoder that starts there is sound.
 */
export class RenewingStream implements ChangeStream {
  #routes: Set<string>;
  #stale = false;
  #acknowledged: string;

  constructor(
    private stream: ChangeStream,
    tables: readonly SourceTable[],
    private readonly reopen: (offset: string, acknowledged: string) => Promise<ChangeStream>,
  ) {
    this.#routes = routesOf(tables);
    this.#acknowledged = stream.offset();
  }

  get inTransaction(): boolean {
    return this.stream.inTransaction;
  }

  get point(): LogPoint {
    return this.stream.point;
  }

  get urgent(): boolean {
    return this.stream.urgent;
  }

  get needsCut(): boolean {
    return this.stream.needsCut ?? false;
  }

  get hasBacklog(): boolean {
    return this.stream.hasBacklog ?? false;
  }

  async read(sink: LogSink, until: LogPoint | null): Promise<void> {
    if (!this.#stale) return this.stream.read(sink, until);
    this.#stale = false;
    await this.stream.close();
    this.stream = await this.reopen(this.stream.offset(), this.#acknowledged);
    this.stream.acknowledge(this.#acknowledged);
  }

  wake(): void {
    this.stream.wake();
  }

  offset(): string {
    return this.stream.offset();
  }

  follow(tables: readonly SourceTable[]): void {
    const routes = routesOf(tables);
    this.#stale ||= [...routes].some((route) => !this.#routes.has(route));
    this.#routes = routes;
    this.stream.follow(tables);
  }

  acknowledge(offset: string): void {
    this.#acknowledged = offset;
    this.stream.acknowledge(offset);
  }

  close(): Promise<void> {
    return this.stream.close();
  }
}

function routesOf(tables: readonly SourceTable[]): Set<string> {
  return new Set(tables.flatMap((table) => catalogStateOf(table).leaves.flatMap(({ proof }) => proof?.routes ?? [])));
}
