import { type Json, JsonNumber, memberOf, textOf } from "../../../../../values/json.ts";

/** Where a change lies in its database's log, as Debezium's `source` tells it. */
export interface LogPlace {
  /** It sorts as text, and never falls while the connector reads one log. Several changes may share it. */
  readonly position: string;
  /** The number in MySQL's or MariaDB's GTID, which goes on rising in a replica's binlog. Otherwise 0. */
  readonly transaction: number;
  /** Postgres's id of the transaction, after the LSN of the commit before it. */
  readonly follows?: readonly [commit: string, id: string];
}

const DIGITS = 20;

/** Null for a connector whose order is not known. */
export function logPlaceOf(source: Json | undefined): LogPlace | null {
  const field = (name: string): string | undefined => {
    const value = memberOf(source, name);
    return value instanceof JsonNumber ? value.text : textOf(value);
  };
  const parts = partsOf(field);
  if (!parts?.every((part) => part !== undefined)) return null;
  const position = parts.map((part) => part.padStart(DIGITS, "0")).join(" ");
  const [transaction, id] = [Number(/\d+$/.exec(field("gtid") ?? "")?.[0] ?? 0), field("txId")];
  return { position, transaction, ...(id !== undefined && { follows: [parts[0]!, id] }) };
}

function partsOf(field: (name: string) => string | undefined): (string | undefined)[] | null {
  switch (field("connector")) {
    case "postgresql": {
      // Transactions interleave in the WAL, so the previous commit's LSN comes before the change's own.
      const [, commit = "0", change] = /^\[(?:null|"(\d+)"), ?"(\d+)"\]$/.exec(field("sequence") ?? "") ?? [];
      return [commit, change];
    }
    // `row` is left out. It starts again with each event of a compressed transaction, and those share a `pos`.
    case "mysql":
    case "mariadb":
      return [/\d+$/.exec(field("file") ?? "")?.[0], field("pos")];
    case "sqlserver":
      return [field("commit_lsn"), field("change_lsn")];
    default:
      return null;
  }
}
