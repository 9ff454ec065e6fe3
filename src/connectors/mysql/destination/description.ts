import { FlowError } from "../../../domain/errors.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import type { TableDescription } from "../../../domain/table-writer.ts";
import type { Target } from "../../../domain/table.ts";
import { Connection } from "../connection.ts";
import { columnList, identifier, qualified } from "../quote.ts";
import { columnOf, type Layout } from "./layout.ts";
import { ofTenant } from "./open-table.ts";

const MAX_COLUMNS = 1017;
/** Up to 64 characters of Unicode's basic plane, the last of which is not a space. */
const NAME = /^[^\0\u{10000}-\u{10ffff}]{1,64}(?<! )$/u;

export function whyImpossible(target: Target): string | null {
  const names = target.columns.map(({ name }) => name);
  const unusable = [target.schema, target.name, ...names].find((name) => !NAME.test(name));
  if (unusable !== undefined) return `MySQL does not allow the name "${unusable}"`;
  const lowered = names.map((name) => name.toLowerCase());
  const twin = names.find((name, place) => lowered.indexOf(name.toLowerCase()) < place);
  if (twin !== undefined) return `to MySQL, the column ${twin} has the name of another`;
  if (target.name.startsWith("syncflow_")) return "names that begin with syncflow_ are SyncFlow's own";
  return names.length > MAX_COLUMNS ? `InnoDB allows ${MAX_COLUMNS} columns, and it has ${names.length}` : null;
}

export function describeTable(connection: Connection, target: Target, layout: Layout): TableDescription {
  const alter = `ALTER TABLE ${qualified(target)}`;
  const key = target.key.map((place) => target.columns[place]!.name);
  return {
    isTable: layout.isTable,
    columns: layout.columns,
    namesIgnoreCase: true,
    keyIsIndexed: layout.indexes.some(({ columns }) => key.some((name) => name.toLowerCase() === columns[0])),
    defect: layout.transactional ? null : notTransactional(target, layout),
    advice: {
      addColumn: ({ name }) => `${alter} ADD ${identifier(name)} …`,
      allowNull: (name) => `${alter} MODIFY ${identifier(name)} ${columnOf(layout, name)!.type} NULL`,
      indexKey: () => `${alter} ADD UNIQUE (${columnList(key)})`,
    },
    holdsRows: () => connection.hasRows(`select 1 from ${qualified(target)} where ${ofTenant(target, layout)} limit 1`),
  };
}

export function notTransactional(table: TableName, { engine }: Layout): FlowError {
  return new FlowError(
    "destination.engine",
    `${formatTableName(table)} has the engine ${engine}, which cannot roll back, so a crash would double its rows.`,
    `ALTER TABLE ${qualified(table)} ENGINE = InnoDB;`,
  );
}
