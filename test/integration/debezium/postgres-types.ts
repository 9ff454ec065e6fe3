/** A column's type, and values for it as SQL. Each table row takes the next value of every column, or NULL. */
export const TYPES: Record<string, string[]> = {
  boolean: ["true", "false"],
  smallint: ["-32768", "32767"],
  integer: ["-2147483648", "7"],
  bigint: ["9007199254740993", "-9223372036854775808", "0"],
  oid: ["4294967295"],
  real: ["1.5", "3.4e38", "'NaN'", "'-Infinity'", "0.1"],
  "double precision": ["0.1", "1e-300", "'NaN'", "'Infinity'", "100"],
  numeric: ["0.10", "-12345678901234567890.123456789", "'NaN'", "'Infinity'", "100"],
  "numeric(12,2)": ["0.1", "-5", "'NaN'"],
  money: ["1234.5", "-0.07"],
  text: [String.raw`E'tab\t line\n "quote" \\N é 😀 \001'`, "''"],
  "varchar(9)": ["'abc'"],
  "char(5)": ["'ab'"],
  citext: ["'MiXed'"],
  bytea: [String.raw`'\x00ff5c'`, "''"],
  uuid: ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
  json: [`'{"b": 1,  "a": [9007199254740993]}'`, "'null'"],
  jsonb: [`'{"b": 1.10, "a": "\\n"}'`],
  xml: ["'<a>b</a>'"],
  date: [
    "'2024-02-29'",
    "'1969-12-31'",
    "'0001-01-01'",
    "'9999-12-31'",
    "'0044-03-15 BC'",
    "'infinity'",
    "'-infinity'",
  ],
  time: ["'13:14:15.123456'", "'00:00'", "'24:00'"],
  "time(3)": ["'13:14:15.12'"],
  "time(0)": ["'23:59:59'"],
  timetz: ["'13:14:15.1234+02'", "'00:30:00+05:30'", "'23:00:00-08'"],
  timestamp: [
    "'2024-02-29 13:14:15.123456'",
    "'1969-12-31 23:59:59.5'",
    "'9999-12-31 23:59:59.999999'",
    "'0044-03-15 12:00 BC'",
    "'infinity'",
    "'-infinity'",
  ],
  "timestamp(3)": ["'2024-02-29 13:14:15.12'", "'1900-01-01'", "'infinity'"],
  "timestamp(0)": ["'2024-02-29 13:14:15'"],
  timestamptz: [
    "'2024-02-29 13:14:15.123456+02'",
    "'2024-01-01 00:00+00'",
    "'1969-12-31 23:59:59.5+00'",
    "'0044-03-15 12:00+00 BC'",
    "'infinity'",
    "'-infinity'",
  ],
  "timestamptz(3)": ["'2024-02-29 13:14:15.1+00'"],
  "timestamptz(0)": ["'2024-02-29 13:14:15+00'"],
  interval: ["'1 year 2 months 3 days 04:05:06.5'", "'-1 day +2 hours'", "'-00:00:01.25'", "'0'", "'100 hours'"],
  bit: ["B'1'", "B'0'"],
  "bit(12)": ["B'101000000011'", "B'000000000011'", "B'000000000000'"],
  "varbit(20)": ["B'101'", "B'1000000011'", "B''"],
  inet: ["'10.0.0.1'", "'10.0.0.0/8'"],
  cidr: ["'10.0.0.0/8'"],
  macaddr: ["'08:00:2b:01:02:03'"],
  int4range: ["'[1,5)'", "'empty'"],
  tstzrange: ["'[2024-01-01 00:00+00,)'"],
  daterange: ["'[2024-01-01,2024-02-01)'"],
  point: ["'(1.5,-2)'"],
  mood: ["'glad'"],
  quantity: ["5"],
  hstore: [`'a=>1, "b c"=>NULL'`],
  ltree: ["'a.b.c'"],
  "integer[]": ["'{1,NULL,3}'", "'{}'"],
  "bigint[]": ["'{9007199254740993}'"],
  "text[]": [String.raw`array['a,b', 'NULL', null, '"\', '']`],
  "boolean[]": ["'{t,f}'"],
  "numeric(5,2)[]": ["'{1.5}'"],
  "double precision[]": ["'{0.5}'"],
  "uuid[]": ["'{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}'"],
  "date[]": ["'{2024-02-29}'"],
  "timestamp[]": [`'{"2024-02-29 13:14:15.5"}'`],
  "timestamptz[]": [`'{"2024-02-29 13:14:15.5+00"}'`],
  "jsonb[]": [`array['{"a": 1}'::jsonb]`],
  "mood[]": ["'{sad,glad}'"],
};

export const SET_UP = `
  create extension citext; create extension hstore; create extension ltree;
  create type mood as enum ('sad', 'glad');
  create domain quantity as integer;`;

export function createTable(name: string, types: Record<string, string[]>, quote = '"') {
  const columns = Object.keys(types).map((type) => `${quote}${type}${quote} ${type}`);
  return `create table ${name} (id int primary key, ${columns.join()})`;
}

export function insertRows(name: string, types: Record<string, string[]>, firstId: number) {
  const lists = Object.values(types);
  const rows = Array.from(
    { length: Math.max(...lists.map((values) => values.length)) + 1 },
    (_, row) => `(${firstId + row}, ${lists.map((values) => values[row] ?? "null").join()})`,
  );
  return rows.map((row) => `insert into ${name} values ${row}`).join(";");
}
