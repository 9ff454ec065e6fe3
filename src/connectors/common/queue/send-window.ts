const SMALLEST_BYTES = 32 * 1024;
const FIRST_BYTES = 64 * 1024;
/** Enough to keep a socket busy, without copying a huge frame into it all at once. */
const LARGEST_BYTES = 4 * 2 ** 20;
const QUICK_MS = 500;
const SLOW_MS = 1500;

/**
 * How much may be sent to a broker and not yet confirmed. It follows the rate at which the broker confirms, so that on
 * a slow link or disk a reply still comes every second or so, and the broker is not taken for dead.
 */
export class SendWindow {
  bytes = FIRST_BYTES;

  /** `inFlight` is all that was unconfirmed once these bytes were sent. A trickle says nothing of what more would do. */
  confirmed(bytes: number, inFlight: number, tookMs: number): void {
    if (tookMs > SLOW_MS) this.bytes = Math.max(SMALLEST_BYTES, this.bytes - Math.ceil(bytes / 2));
    else if (tookMs < QUICK_MS && inFlight >= this.bytes / 4) this.bytes = Math.min(LARGEST_BYTES, this.bytes + bytes);
  }
}
