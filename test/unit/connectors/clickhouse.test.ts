import { expect, test } from "vitest";
import { parseAddress } from "../../../src/connectors/clickhouse/address.ts";
import { codecOf, storedType } from "../../../src/connectors/clickhouse/codecs.ts";
import { firstLayout } from "../../../src/connectors/clickhouse/next-layout.ts";
import { OpenTable } from "../../../src/connectors/clickhouse/open-table.ts";
import { usualRows } from "../../../src/connectors/clickhouse/usual-rows.ts";
import type { Target } from "../../../src/domain/table.ts";
import { parseType } from "../../../src/values/type.ts";

test("a URL has ClickHouse's defaults, and TLS by any of its spellings", () => {
  expect(parseAddress("clickhouse://house")).toMatchObject({
    user: "default",
    database: "default",
    server: "house:8123",
    secure: false,
  });
  for (const query of ["secure=true", "ssl=1&compress=true", "sslmode=require"])
    expect(parseAddress(`clickhouse://[::1]/shop?${query}`)).toMatchObject({ server: "[::1]:8443", secure: true });
});

test.each(["skip_verify=true", "secure=maybe", "secure=true&ssl=false", "sslrootcert=/ca.pem", "secure=1&sslkey=/key"])(
  "a URL with %s is refused",
  (query) => expect(() => parseAddress(`clickhouse://house/shop?${query}`)).toThrow("the destination's URL"),
);

test.each([
  ["integer", "4294967297", "\\N"],
  ["numeric(10,2)", "1.239", "1.24"],
  ["numeric(10,2)", "NaN", "\\N"],
  ["numeric(3,2)", "10.00", "\\N"],
  ["numeric", "Infinity", "\\N"],
  ["numeric", `1${"0".repeat(46)}`, "\\N"],
  ["numeric", `0.${"0".repeat(30)}9`, `0.${"0".repeat(29)}1`],
  ["date", "9999-12-31", "2299-12-31"],
  ["date", "2000-01-01 BC", "1900-01-01"],
  ["date", "2023-02-29", "\\N"],
  ["timestamp without time zone", "1899-12-31 23:59:59", "1900-01-01 00:00:00"],
  ["timestamp with time zone", "infinity", "2299-12-31 23:59:59.999999"],
  ["real", "1e39", "\\N"],
  ["uuid", "none", "\\N"],
])("%s cannot hold %s, and its nearest value is %s", (type, field, nearest) => {
  const codec = codecOf(storedType(parseType(type)));
  expect([codec.encode(field), codec.nearest(field)]).toEqual([undefined, nearest]);
});

test("a buffer passes unparsed only if each of its rows is usual", () => {
  const columns = ["text", "timestamp with time zone", "integer"].map((type, id) => ({ id, name: `c${id}`, type }));
  const target = { name: "t", columns, key: [0], primaryKey: [0], types: [] } as unknown as Target;
  const send = usualRows(new OpenTable({ target, current: target }, firstLayout(target), "reject"), "7\t")!;
  const usual = "é$1+00\t2024-01-31 23:59:59.5+00\t-5\n\\\\N\t\\N\t\\N\n";
  expect(String(send(Buffer.from(usual)))).toBe("7\té$1+00\t2024-01-31 23:59:59.5\t-5\n7\t\\\\N\t\\N\t\\N\n");
  for (const odd of [
    "\\N\t\\N\t1",
    "a\t9999-01-01 00:00:00+00\t1",
    "a\t2024-01-01 00:00:00+02\t1",
    "a\t\\N\t4294967297",
  ])
    expect(send(Buffer.from(`${usual}${odd}\n${usual}`)), odd).toBeNull();
  const many = usual.repeat(5000);
  expect(String(send(Buffer.from(many)))).toBe(String(send(Buffer.from(usual))).repeat(5000));
  expect(send(Buffer.from(`${many}a\t\\N\tx\n${many}`))).toBeNull();
});
