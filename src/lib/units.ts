const MILLISECONDS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
// Powers of 1024, as in Postgres's own settings.
const BYTES = { TB: 2 ** 40, GB: 2 ** 30, MB: 2 ** 20, KB: 2 ** 10, B: 1 };

/** Reads `500ms`, `5s`, `1.5h` or `1h 30m` as milliseconds. Anything else is null, even a number without a unit. */
export function parseDuration(text: string): number | null {
  const parts = text.trim().split(/(?<=[a-z]) ?(?=\d)/i);
  const amounts = parts.map((part) => measure(part.replace(/min$/i, "m"), MILLISECONDS));
  return amounts.reduce((sum, amount) => (sum === null || amount === null ? null : sum + amount), 0);
}

/** Reads `512B`, `64MB` or `1.5GiB` as bytes. Anything else is null. */
export function parseSize(text: string): number | null {
  return measure(text.trim().replace(/(?<=[kmgt])ib$/i, "B"), BYTES);
}

/** Reads `20MB/s` as bytes a second. Anything else is null. */
export function parseRate(text: string): number | null {
  const [, size] = /^(.+)\/s$/i.exec(text.trim()) ?? [];
  return size === undefined ? null : parseSize(size);
}

/** Shows at most the two largest units: `250ms`, `42s`, `3m 5s`. */
export function formatDuration(milliseconds: number): string {
  if (Math.round(milliseconds) < 1000) return `${Math.round(milliseconds)}ms`;
  let rest = Math.round(milliseconds / 1000) * 1000;
  const parts: string[] = [];
  for (const [unit, size] of Object.entries(MILLISECONDS)) {
    if (rest >= size || parts.length > 0) parts.push(rest >= size ? `${Math.floor(rest / size)}${unit}` : "");
    rest %= size;
  }
  return parts.slice(0, 2).join(" ").trim();
}

/** Shows at most one decimal: `512B`, `1.5GB`. */
export function formatSize(bytes: number): string {
  const [unit, size] = Object.entries(BYTES).find(([, least]) => bytes >= least) ?? ["B", 1];
  return `${Number((bytes / size).toFixed(1))}${unit}`;
}

function measure(text: string, units: Readonly<Record<string, number>>): number | null {
  if (text === "0") return 0;
  const [, amount, written] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/i.exec(text) ?? [];
  const size = Object.entries(units).find(([unit]) => unit.toLowerCase() === written?.toLowerCase())?.[1];
  const total = Math.round(Number(amount) * (size ?? NaN));
  return Number.isSafeInteger(total) ? total : null;
}
