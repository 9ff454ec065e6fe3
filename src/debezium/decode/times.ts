/** From Debezium's numbers and strings to Postgres's ISO text in UTC. `Date` cannot hold Postgres's range. */

/** The digits after the second that a number counts in: milliseconds, microseconds or nanoseconds. */
export type Digits = 3 | 6 | 9;

const DAY_SECONDS = 86_400n;
/** Days in 400 years, after which the calendar repeats. */
const ERA_DAYS = 146_097;
const INFINITE_DAYS = new Map([
  [2_146_033_979n, "infinity"],
  [-2_147_472_692n, "infinity"],
  [-2_147_472_691n, "-infinity"],
  [2_147_483_647n, "infinity"],
  [-2_147_483_648n, "-infinity"],
]);
const INFINITE_TIMESTAMPS = new Map([
  [9_223_372_036_825_200_000n, "infinity"],
  [-9_223_372_036_832_400_000n, "-infinity"],
  [2n ** 63n - 1n, "infinity"],
  [-(2n ** 63n), "-infinity"],
]);
const INFINITE_INTERVALS = new Map([
  [2n ** 63n - 1n, "infinity"],
  [-(2n ** 63n), "-infinity"],
]);
const ISO = /^([-+]?\d{4,6})(-\d\d-\d\d)(?:T(\d\d:\d\d(?::\d\d)?)(?:\.(\d+))?)?(Z|[-+]\d\d:\d\d(?::\d\d)?)?$/;

export function dateText(days: bigint): string {
  return INFINITE_DAYS.get(days) ?? dayAnd(Number(days), "");
}

export function timestampText(count: bigint, digits: Digits): string {
  const perDay = DAY_SECONDS * 10n ** BigInt(digits);
  const time = ((count % perDay) + perDay) % perDay;
  return INFINITE_TIMESTAMPS.get(count) ?? dayAnd(Number((count - time) / perDay), ` ${clockText(time, digits)}`);
}

export function intervalText(count: bigint, digits: Digits): string {
  return INFINITE_INTERVALS.get(count) ?? clockText(count, digits);
}

/** The hours may pass 24, or be negative. */
export function clockText(count: bigint, digits: Digits): string {
  if (count < 0n) return `-${clockText(-count, digits)}`;
  const text = String(count).padStart(digits + 1, "0");
  const seconds = Number(text.slice(0, -digits));
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  return parts.map((part) => String(part).padStart(2, "0")).join(":") + fraction(text.slice(-digits));
}

/** What is not ISO 8601, such as `infinity`, is left for the destination to judge. */
export function isoText(text: string, zoned: boolean): string {
  const [, year, monthAndDay = "", time, decimals = "", zone] = ISO.exec(text) ?? [];
  if (year === undefined) return text;
  const offset = zone === "Z" ? (zoned ? "+00" : "") : (zone ?? "");
  return withYear(Number(year), monthAndDay + (time === undefined ? "" : ` ${time}${fraction(decimals)}${offset}`));
}

function dayAnd(days: number, time: string): string {
  const eras = Math.floor(days / ERA_DAYS);
  const date = new Date((days - eras * ERA_DAYS) * 86_400_000);
  return withYear(date.getUTCFullYear() + 400 * eras, date.toISOString().slice(4, 10) + time);
}

/** The year 0 is 1 BC. */
function withYear(year: number, rest: string): string {
  return `${String(year > 0 ? year : 1 - year).padStart(4, "0")}${rest}${year > 0 ? "" : " BC"}`;
}

function fraction(decimals: string): string {
  let end = decimals.length;
  while (decimals[end - 1] === "0") end--;
  return end === 0 ? "" : `.${decimals.slice(0, end)}`;
}
