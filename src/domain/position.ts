/** A place in a source's log, as an unsigned 64-bit number that grows with the log. */
export type LogPoint = bigint;

/** The part of a position that the changes of one transaction, or the rows read at one cut, have in common. */
export interface Moment {
  /** Rises each time the pipeline starts over on a new slot. */
  readonly generation: number;
  /** The two halves of the log point: the stream is too hot for a bigint per transaction. */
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

/** Of what `formatPosition` gives, and of its start that names the moment. */
export const POSITION_LENGTH = 35;
export const MOMENT_LENGTH = 23;

/** Sorts as text in the order of delivery. A cut shows only commits below its point, so it sorts first there. */
export function formatPosition(moment: Moment, ordinal: number): string {
  return formatMoment(moment) + formatOrdinal(ordinal);
}

export function formatMoment({ generation, high, low, atCut }: Moment): string {
  return `${hex(generation, 4)}-${hex(high, 8)}${hex(low, 8)}-${atCut ? 0 : 1}`;
}

export function formatOrdinal(ordinal: number): string {
  return hex(ordinal, 12);
}

export function isPosition(text: string): boolean {
  return /^[\da-f]{4,}-[\da-f]{16}-[01][\da-f]{12}$/.test(text);
}

// A + that was not escaped in a query arrives as a space.
const TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(?:Z|([ +-])(\d\d)(?::?(\d\d))?)$/i;

/** RFC 3339, or a time as Postgres prints it. Null without a zone, since a guess could be hours off. */
export function parseMicroseconds(text: string): number | null {
  const [, day, clock, seconds = "00", fraction = "", sign, hours = "00", minutes = "00"] = TIME.exec(text) ?? [];
  const whole = Date.parse(`${day}T${clock}:${seconds}${sign === "-" ? "-" : "+"}${hours}:${minutes}`);
  // Date takes 30 February for a day in March.
  if (Number.isNaN(whole) || !new Date(`${day}T00:00Z`).toISOString().startsWith(day!)) return null;
  return whole * 1000 + Number(fraction.padEnd(6, "0").slice(0, 6));
}

export function formatMicroseconds(microseconds: number): string {
  const fraction = String(microseconds % 1000).padStart(3, "0");
  return new Date(Math.floor(microseconds / 1000)).toISOString().replace("Z", `${fraction}Z`);
}

function hex(value: number, digits: number): string {
  return value.toString(16).padStart(digits, "0");
}
