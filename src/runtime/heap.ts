import { setFlagsFromString } from "node:v8";

/**
 * Rows pass through in buffers, which V8 counts against a limit that it sets just above our small heap. Left to itself
 * it spends nearly half of a copy's CPU time on full collections that free nothing else. Buffers need little of the
 * young generation, which would grow to 30 MB while the modules load. To be called before they do.
 */
export function tuneHeapForRows(): void {
  setFlagsFromString("--heap-growing-percent=70");
  setFlagsFromString("--semi-space-growth-factor=1");
}

/** Records are made of short-lived strings, which take a third more CPU time in so small a heap. */
export function tuneHeapForRecords(): void {
  setFlagsFromString("--heap-growing-percent=150");
  setFlagsFromString("--semi-space-growth-factor=2");
}
