// Converts the values that Debezium spells differently from Postgres, other than dates and times.

import { parseHstore } from "../../../../../values/hstore.ts";

export function hstoreToJson(text: string): string {
  const members = parseHstore(text).map(([key, value]) => `${JSON.stringify(key)}:${JSON.stringify(value)}`);
  return `{${members.join()}}`;
}

/** Writes the bits as a little-endian number. Debezium's Postgres connector trims the number's leading zero bytes. */
export function bitsToBase64(text: string, trimmed = true): string {
  const bytes: number[] = [];
  for (let end = text.length; end > 0; end -= 8) bytes.push(Number.parseInt(text.slice(Math.max(0, end - 8), end), 2));
  while (trimmed && bytes.at(-1) === 0) bytes.pop();
  return Buffer.from(bytes).toString("base64");
}

export function pointToJson(text: string): string {
  const coordinates = text.slice(1, -1).split(",");
  // Well-known binary (WKB): 1 for little-endian, 1 for a point, and then x and y.
  const wkb = Buffer.alloc(21);
  wkb.writeUInt8(1, 0);
  wkb.writeUInt32LE(1, 1);
  coordinates.forEach((coordinate, index) => wkb.writeDoubleLE(Number(coordinate), 5 + 8 * index));
  const [x, y] = coordinates.map((coordinate) => (/\d$/.test(coordinate) ? coordinate : `"${coordinate}"`));
  return `{"x":${x},"y":${y},"wkb":"${wkb.toString("base64")}","srid":null}`;
}
