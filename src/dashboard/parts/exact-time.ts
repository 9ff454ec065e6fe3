// A change's time has microseconds, which neither Date nor the browser's date field can hold.

const WRITTEN = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(?::(\d\d)(?:\.(\d{1,6}))?)? ?(Z|[+-]\d\d(?::?\d\d)?)?$/i;
const MINUTE_MS = 60_000;

/** Gives RFC 3339 in UTC with six digits of fraction, so two results compare as text. Without a zone, it is the viewer's. */
export function parseExactTime(text: string): string | null {
  const [, day, minute, second = "00", fraction = "", zone] = WRITTEN.exec(text.trim()) ?? [];
  const clock = `${day}T${minute}:${second}`;
  const at = new Date(zone ? `${clock}Z` : clock);
  // Date takes 30 February, and the hour that summer time skips, for some other time.
  if (!day || Number.isNaN(+at) || clockOf(at, zone ? 0 : -at.getTimezoneOffset()) !== clock) return null;
  const utc = new Date(+at - minutesAhead(zone) * MINUTE_MS).toISOString();
  return /^\d{4}-/.test(utc) ? `${utc.slice(0, 19)}.${fraction.padEnd(6, "0")}Z` : null;
}

/** In the viewer's zone. In the hour that the end of summer time repeats, the text has an offset if it needs one. */
export function formatExactTime(iso: string): string {
  const utc = parseExactTime(iso);
  if (!utc) return iso;
  const at = new Date(`${utc.slice(0, 19)}Z`);
  const ahead = -at.getTimezoneOffset();
  const text = clockOf(at, ahead).replace("T", " ") + utc.slice(19, 26).replace(".000000", "");
  if (parseExactTime(text) === utc) return text;
  return `${text}${ahead < 0 ? "-" : "+"}${clockOf(new Date(0), Math.abs(ahead)).slice(11, 16)}`;
}

function clockOf(at: Date, ahead: number): string {
  return new Date(+at + ahead * MINUTE_MS).toISOString().slice(0, 19);
}

function minutesAhead(zone = "Z"): number {
  const digits = zone.replace(/\D/g, "");
  return (zone.startsWith("-") ? -1 : 1) * (60 * Number(digits.slice(0, 2)) + Number(digits.slice(2)));
}
