// Respells the dates and times in rows as ISO 8601. That has no infinities, so they stay as they are.

import { pad } from "./format.ts";
import { readFraction, readInterval, readYear } from "./printed.ts";

/** 1 BC is the year 0000. A year beyond four digits has a sign and six, as JavaScript writes it. */
export function isoDate(text: string): string {
  if (text.endsWith("infinity")) return text;
  const year = readYear(text);
  const digits = year >= 0 && year <= 9999 ? pad(year, 4) : `${year < 0 ? "-" : "+"}${pad(Math.abs(year), 6)}`;
  const dash = text.indexOf("-");
  return digits + text.slice(dash, dash + "-01-01".length);
}

/** With six digits of fraction. */
export function isoTimestamp(text: string, zone: "" | "Z"): string {
  const clock = text.indexOf(" ") + 1;
  if (clock === 0) return text;
  const fraction = readFraction(text, clock).padEnd(6, "0").slice(0, 6);
  return `${isoDate(text)}T${text.slice(clock, clock + "00:00:00".length)}.${fraction}${zone}`;
}

/** Keeps the offset, and gives it the minutes that Postgres leaves out. */
export function isoZonedTime(text: string): string {
  return text.replace(/[-+]\d\d$/, "$&:00");
}

/** Each part has its own sign, as in `P1M-2DT3H`, since an interval's months, days and time can differ in that. */
export function isoDuration(text: string): string {
  const interval = readInterval(text);
  if (!interval) return text;
  const { months, days, microseconds } = interval;
  const part = (count: bigint, unit: string): string => (count === 0n ? "" : `${count}${unit}`);
  const date = part(months / 12n, "Y") + part(months % 12n, "M") + part(days, "D");
  const rest = Number(microseconds % 60_000_000n);
  const seconds = rest === 0 ? "" : `${(rest / 1e6).toFixed(6).replace(/\.?0+$/, "")}S`;
  const time = part(microseconds / 3_600_000_000n, "H") + part((microseconds / 60_000_000n) % 60n, "M") + seconds;
  return time ? `P${date}T${time}` : date ? `P${date}` : "PT0S";
}
