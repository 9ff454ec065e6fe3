import { isOutbox } from "../../../domain/outbox.ts";
import type { SourceDefinition } from "../../../domain/pipeline.ts";
import {
  formatTableName,
  parseTableName,
  sameTable,
  type TableName,
  tableMatcher,
} from "../../../domain/table-name.ts";
import { parseServerUrl } from "../../../lib/url.ts";
import { TableChoice } from "../../common/table-choice.ts";
import { literal } from "../quote.ts";
import type { Rename } from "./ddl/statement.ts";

const SYSTEM = ["mysql", "information_schema", "performance_schema", "sys"];
/** The shadow tables that pt-online-schema-change, gh-ost, Spirit, LHM and OnlineSchemaChange make during a migration. */
const SHADOW =
  /^(?:_+(.+?)(?:_\d{14})?_(?:new|old|gho|ghc|ghk|del|chkpnt)|lhmn_(.+)|lhma_[\d_]+_(.+)|__osc_(?:new|chg|old)_(.+))$/;

/** Decides which tables a pipeline captures: those in the URL's database, and in any other that a pattern names. */
export class TableSelection {
  readonly database: string | undefined;
  /** It follows the renames in the binlog, so it holds for the stream's position. */
  readonly choice: TableChoice;
  readonly isOutbox: (table: TableName) => boolean;
  readonly #qualified: readonly string[];
  readonly #matches: (table: TableName) => boolean;

  constructor(definition: SourceDefinition) {
    this.database = parseServerUrl(definition.url).database;
    this.isOutbox = (table) => isOutbox(definition, table);
    this.#qualified = (definition.tables ?? []).filter((pattern) => parseTableName(pattern) !== null);
    const named = tableMatcher(definition.tables ?? ["*"]);
    const inOtherDatabase = tableMatcher(this.database === undefined ? ["*"] : this.#qualified);
    const listed = (table: TableName): boolean =>
      named(table) && (table.schema === this.database || inOtherDatabase(table));
    const excluded = tableMatcher(definition.exclude ?? []);
    this.#matches = (table) => listed(table) && !excluded(table);
    this.choice = new TableChoice(definition, ({ name }) => SHADOW.test(name), listed);
  }

  /** A cheap SQL condition on `information_schema.tables` that every selected table meets. Others may meet it too. */
  get condition(): string {
    return this.database !== undefined && this.#qualified.length === 0 && !this.choice.hasRenamedTables
      ? `table_schema = ${literal(this.database)}`
      : `table_schema not in (${SYSTEM.map((name) => literal(name)).join()})`;
  }

  includes(table: TableName): boolean {
    return this.choice.includes(table) && !isInternal(table);
  }

  /** Like `includes`, but also true for a shadow table that the patterns match. */
  covers(table: TableName): boolean {
    if (!this.choice.isWorkingTable(table)) return this.includes(table);
    return this.#matches(table) && !isInternal(table);
  }

  /** For a shadow table, returns the table being migrated. */
  originalOf(table: TableName): TableName | null {
    const name = SHADOW.exec(table.name)?.slice(1).find(Boolean);
    return name === undefined ? null : { schema: table.schema, name };
  }

  /** Follows one statement. A table may be renamed twice in it, and then only its first and last name count. */
  renamed(renames: readonly Rename[]): void {
    const firstNames = new Map<string, { table: TableName; from: TableName }>();
    for (const [from, table] of renames) {
      const earlier = firstNames.get(formatTableName(from));
      firstNames.delete(formatTableName(from));
      firstNames.set(formatTableName(table), { table, from: earlier?.from ?? from });
    }
    const moves = [...firstNames.values()].filter(({ table, from }) => !sameTable(table, from));
    const left = moves.map(({ from }) => from);
    this.choice.follow(left, moves);
  }
}

function isInternal({ schema, name }: TableName): boolean {
  return SYSTEM.includes(schema) || name.startsWith("syncflow_") || name.startsWith("#sql");
}
