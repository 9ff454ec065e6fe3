import type { Converter } from "./cursor.ts";
import { doublePrecision, real } from "./floats.ts";
import { bigint, boolean, integer, numeric, smallint } from "./numbers.ts";
import { bytea, characters, jsonb, uuid } from "./strings.ts";
import { date, time, timestamp, timestampWithZone } from "./times.ts";

/** The most bytes by which a value can grow. The worst case is a numeric: "1.1" and its tab become 16 bytes. */
export const GROWTH_PER_VALUE = 16;

/** By the OID of a built-in type. */
export const CONVERTERS = new Map<number, Converter>([
  [16, boolean],
  [17, bytea],
  [20, bigint],
  [21, smallint],
  [23, integer],
  [25, characters],
  [114, characters],
  [700, real],
  [701, doublePrecision],
  [1042, characters],
  [1043, characters],
  [1082, date],
  [1083, time],
  [1114, timestamp],
  [1184, timestampWithZone],
  [1700, numeric],
  [2950, uuid],
  [3802, jsonb],
]);
