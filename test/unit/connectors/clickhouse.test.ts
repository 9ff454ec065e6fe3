import { expect, test } from "vitest";
import { parseAddress } from "../../../src/connectors/clickhouse/address.ts";
import { codecOf, storedType } from "../../../src/connectors/clickhouse/codecs.ts";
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
