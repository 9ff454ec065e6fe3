/** A source that leaves a question unanswered for this long may be cut off, though no timeout has shown that yet. */
const SILENT_MS = 3000;

export interface LagFacts {
  /** The age of the oldest change that is read and not yet committed, or 0. */
  undeliveredMs(): number;
  /** Some table is not current however far the stream has come. */
  hasTableBehind(): boolean;
}

/** Works out when a run's copy was last known to be current. Times are in milliseconds since 1970. */
export class LagMeter {
  /** Until the run has reached the end of the log once, having nothing to deliver proves nothing. */
  #reachedEnd = false;
  #answeredAt = 0;
  #askedAt: number | null = null;
  /** When the source's log had each point that the run is still trying to reach. */
  readonly #unreached = new Set<{ readonly at: number }>();

  constructor(
    private readonly facts: LagFacts,
    /** What earlier runs knew. */
    private lastKnown: number | undefined,
  ) {}

  /** Awaits a question to the source. A quiet stream counts as current only for as long as the source answers. */
  async asking<Answer>(question: Promise<Answer>): Promise<Answer> {
    const now = Date.now();
    this.#askedAt ??= now;
    const answer = await question;
    this.#askedAt = null;
    this.#answeredAt = Math.max(this.#answeredAt, now);
    this.caughtUpAt();
    return answer;
  }

  /** Awaits the delivery of all that the source's log had at `at`. */
  async reaching(at: number, delivery: Promise<void>): Promise<void> {
    const point = { at };
    this.#unreached.add(point);
    await delivery;
    this.#unreached.delete(point);
  }

  /** For how long such a delivery has been under way. 0 unless that is longer than it should take. */
  overdueMs(): number {
    const ms = Date.now() - Math.min(...Array.from(this.#unreached, ({ at }) => at));
    return ms > SILENT_MS ? ms : 0;
  }

  reachedEnd(): void {
    this.#reachedEnd = true;
  }

  caughtUpAt(): number | undefined {
    const behindMs = this.facts.undeliveredMs();
    // Changes are delivered in commit order, so the copy has all that is older than the oldest one that waits.
    // With none waiting, the stream may be stuck and not quiet.
    const quiet = this.#reachedEnd && this.overdueMs() === 0;
    if (!this.facts.hasTableBehind() && (quiet || behindMs > 0) && this.#answeredAt > 0)
      this.lastKnown = Math.max(this.lastKnown ?? 0, Math.min(this.#answeredAt, Date.now() - behindMs));
    return this.lastKnown;
  }

  /** The stream's own lag. Null while the run cannot tell what it has yet to read. */
  lagMs(): number | null {
    const silent = this.#askedAt !== null && Date.now() - this.#askedAt > SILENT_MS;
    return !silent && (this.#reachedEnd || this.facts.hasTableBehind()) ? this.facts.undeliveredMs() : null;
  }
}
