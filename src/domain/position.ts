/** A point in a source's log, as an unsigned 64-bit number that grows with the log. */
export type LogPoint = bigint;

/** The part of a position that the changes of one transaction, or the rows read at one cut, have in common. */
export interface Moment {
  /** Increases each time the pipeline starts over on a new slot. */
  readonly generation: number;
  /** The two 32-bit halves of the log point. A bigint for each transaction would slow the stream down. */
  readonly high: number;
  readonly low: number;
  readonly atCut: boolean;
  /** Microseconds since 1970 on the source's clock. */
  readonly committedAt: number;
}

export function splitPoint(point: LogPoint): [high: number, low: number] {
  return [Number(point >> 32n), Number(point & 0xffff_ffffn)];
}

export function joinPoint(high: number, low: number): LogPoint {
  return (BigInt(high) << 32n) | BigInt(low);
}

/** The length of a position's text, and of its prefix that `formatMoment` gives. */
export const POSITION_LENGTH = 35;
export const MOMENT_LENGTH = 23;

/**
 * Positions sort as text in the order of delivery. A cut sees only earlier commits, so it sorts before one at its
 * point.
 */
export function formatPosition(moment: Moment, ordinal: number): string {
  return formatMoment(moment) + formatOrdinal(ordinal);
}

export function formatMoment({ generation, high, low, atCut }: Moment): string {
  // Unlike `+`, `join` gives a flat string, which is cheaper to copy into each of a transaction's records.
  return [hex(generation, 4), hex(high, 8) + hex(low, 8), atCut ? 0 : 1].join("-");
}

export function formatOrdinal(ordinal: number): string {
  return hex(ordinal, 12);
}

/** Whether the position is that of a row read at a cut. */
export function isAtCut(position: string): boolean {
  return position[MOMENT_LENGTH - 1] === "0";
}

export function isPosition(text: string): boolean {
  return /^[\da-f]{4,}-[\da-f]{16}-[01][\da-f]{12}$/.test(text);
}

function hex(value: number, digits: number): string {
  return value.toString(16).padStart(digits, "0");
}
