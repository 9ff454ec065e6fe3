/** nats-server keeps what it has stored in memory for five seconds, and no setting shortens that. */
const CACHED_MS = 5000;
const SLOT_MS = 100;
/** The rest of the server's memory goes to spare room in its buffers, garbage, and blocks that are read for history. */
const CACHED_SHARE = 0.6;
/** Small frames have a share of their own, so that one pipeline's copy does not delay the steady traffic of others. */
const SMALL_FRAME_BYTES = 32 * 1024;
const SHARE_WITH_SMALL_FRAMES = 0.65;

/** Bounds the embedded server's memory, by bounding what all runs together send it in any five seconds. */
export class WritePacer {
  /** What was sent, oldest first. */
  readonly #slots: { readonly at: number; bytes: number }[] = [];
  #cachedBytes = 0;

  constructor(private readonly maxMemoryBytes: number) {}

  sent(bytes: number, now: number): void {
    const last = this.#slots.at(-1);
    if (last && now - last.at < SLOT_MS) last.bytes += bytes;
    else this.#slots.push({ at: now, bytes });
    this.#cachedBytes += bytes;
  }

  /** How long to wait before asking again, or 0 if a chunk of a frame of this size may be sent now. */
  delayMs(frameBytes: number, now: number): number {
    const slots = this.#slots;
    while (slots[0] && now - slots[0].at >= CACHED_MS) this.#cachedBytes -= slots.shift()!.bytes;
    const share = frameBytes <= SMALL_FRAME_BYTES ? SHARE_WITH_SMALL_FRAMES : CACHED_SHARE;
    return this.#cachedBytes < share * this.maxMemoryBytes ? 0 : slots[0]!.at + CACHED_MS - now;
  }
}
