import { FlowError } from "../../domain/errors.ts";
import { formatTableName } from "../../domain/table-name.ts";
import type { TableDescription } from "../../domain/table-writer.ts";
import type { Target } from "../../domain/table.ts";
import type { FoundTable } from "./catalog.ts";
import type { Client } from "./client.ts";
import { liveRows } from "./layout.ts";
import { identifier } from "./quote.ts";

/** A dropped table's file has both names, a UUID and a suffix. Each byte but a letter or digit takes three. */
const MOST_NAME_BYTES = 213;
const OWN_NAMES = /^syncflow_(?:state$|freshness$|rows_|new_)/;

export function whyImpossible({ schema, name, columns }: Target): string | null {
  if (columns.length === 0) return "it has no column";
  if (OWN_NAMES.test(name)) return `the name ${name} is one of SyncFlow's own`;
  const escaped = Buffer.from(schema + name)
    .toString("latin1")
    .replace(/\W/g, "%00");
  return escaped.length > MOST_NAME_BYTES ? `the name ${name} is too long` : null;
}

/** A view whose rows are gone counts as missing, so that it is made again. */
export function describe(client: Client, target: Target, found: FoundTable | undefined): TableDescription | null {
  if (!found || (found.view && !found.layout)) return null;
  const { layout } = found;
  const drop = (): string => `DROP TABLE ${identifier(target.schema)}.${identifier(target.name)}`;
  return {
    isTable: true,
    columns: (layout ?? target).columns.map(({ name }) => ({ name, required: false })),
    namesIgnoreCase: false,
    keyIsIndexed: true,
    defect: layout
      ? null
      : new FlowError(
          "destination.engine",
          `${formatTableName(target)} exists, and SyncFlow did not make it. In ClickHouse it writes only tables of its own.`,
          `${drop()}; or give the table another name with a mapping's \`to\`.`,
        ),
    advice: { addColumn: drop, allowNull: drop, indexKey: drop },
    holdsRows: () => client.findsRows(liveRows(layout!, "", target.tenant)),
  };
}
