// A consumer of Avro fails on a field that the schema lacks, and a registry refuses a new field without a default. So
// the envelope has all of Debezium's fields, null where SyncFlow has no value, and its own fields are optional.

import type { ConnectSchema } from "./from-connect.ts";

const required = (type: string, names: string): ConnectSchema[] => names.split(" ").map((field) => ({ type, field }));
const optional = (type: string, names: string): ConnectSchema[] =>
  required(type, names).map((field) => ({ ...field, optional: true }));

const EVERY_SOURCE: readonly ConnectSchema[] = [
  ...required("string", "version connector name"),
  ...required("int64", "ts_ms"),
  {
    type: "string",
    optional: true,
    name: "io.debezium.data.Enum",
    version: 1,
    parameters: { allowed: "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental" },
    default: "false",
    field: "snapshot",
  },
  ...required("string", "db"),
  ...optional("string", "sequence"),
  ...optional("int64", "ts_us ts_ns"),
];

const POSTGRES_SOURCE = [
  ...EVERY_SOURCE,
  ...required("string", "schema table"),
  ...optional("int64", "txId lsn xmin"),
  ...optional("string", "origin"),
  ...optional("int64", "origin_lsn"),
];

const MYSQL_SOURCE = [
  ...EVERY_SOURCE,
  ...optional("string", "table"),
  ...optional("int64", "server_id"),
  ...optional("string", "gtid file"),
  ...optional("int64", "pos"),
  ...optional("int32", "row"),
  ...optional("int64", "thread"),
  ...optional("string", "query"),
];

const TRANSACTION: ConnectSchema = {
  type: "struct",
  fields: [...required("string", "id"), ...required("int64", "total_order data_collection_order")],
  optional: true,
  name: "event.block",
  version: 1,
  field: "transaction",
};

/** Takes the schema of SyncFlow's JSON envelope. */
export function wholeEnvelope(envelope: ConnectSchema): ConnectSchema {
  const part = (name: string) => envelope.fields!.find(({ field }) => field === name)!;
  const source = part("source");
  const isMysql = /\.(mysql|mariadb)\./.test(source.name!);
  const fields = [
    part("before"),
    part("after"),
    { ...source, version: 1, fields: withOwn(isMysql ? MYSQL_SOURCE : POSTGRES_SOURCE, source) },
    TRANSACTION,
    part("op"),
    ...optional("int64", "ts_ms ts_us ts_ns"),
  ];
  return { ...envelope, fields: withOwn(fields, envelope) };
}

function withOwn(debeziums: readonly ConnectSchema[], { fields }: ConnectSchema): ConnectSchema[] {
  const own = fields!.filter(({ field }) => !debeziums.some((each) => each.field === field));
  return [...debeziums, ...own.map((field) => ({ ...field, optional: true }))];
}
