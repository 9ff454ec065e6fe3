import type { ChangeSink } from "../../../domain/change-stream.ts";
import type { ColumnName, ColumnReference } from "../../../domain/source.ts";
import { formatTableName, type TableName } from "../../../domain/table-name.ts";
import type { Shape } from "../../../domain/table.ts";
import { type ReferenceRow, toColumnReference } from "../../common/sql/column-references.ts";
import type { Connection } from "../connection.ts";
import { ER, hasErrno } from "../errors.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { NO_SUCH_TABLE } from "./catalog.ts";
import type { SourceContext } from "./context.ts";
import type { Statement } from "./ddl/statement.ts";
import { keyPlaces } from "./definition.ts";
import { type LoggedReference, LoggedReferences } from "./logged-references.ts";
import type { TableTracker } from "./table-tracker.ts";

/** The foreign keys that hold at the stream's position or today: those of the binlog, and those of the catalog. */
export class StreamReferences {
  readonly #logged: LoggedReferences;
  /** The databases that a captured table's foreign keys may lead through. */
  readonly #databases = new Set<string>();

  constructor(
    private readonly context: Pick<SourceContext, "control" | "selection" | "catalogReader">,
    private readonly tracker: TableTracker,
    stored: readonly LoggedReference[] | undefined,
  ) {
    this.#logged = new LoggedReferences(stored);
  }

  stored(): readonly LoggedReference[] | undefined {
    return this.#logged.all.length > 0 ? this.#logged.all : undefined;
  }

  follow(statement: Statement, sink: ChangeSink): void {
    if (!sink.followsForeignKeys) return;
    const matters = (table: TableName): boolean =>
      this.#databases.has(table.schema) || this.context.selection.covers(table);
    if (!this.#logged.follow(statement, matters, (table) => this.#primaryKeyOf(table))) return;
    // The cut also shortens the list.
    this.tracker.needsCut = true;
    // No row of a new table is passed on before that cut, unless it takes a captured one's name. The tracker sees to that.
    if (statement.kind === "alter") sink.foreignKeyAdded?.();
  }

  /** A shadow table is captured only once it has taken its original's name. */
  passCut(): void {
    const { selection } = this.context;
    this.#logged.keepOnly((child) => selection.choice.isWorkingTable(child) && !selection.includes(child));
  }

  async read(shapes: readonly Shape[]): Promise<ColumnReference[]> {
    const logged = this.#logged.all;
    const tables = [...shapes, ...logged.map(({ parent }) => parent)];
    const present = await readColumnReferences(this.context.control, tables);
    for (const { schema } of [...tables, ...present.map(({ parent }) => parent)]) this.#databases.add(schema);
    const known = shapes.flatMap((shape) => namesOf(shape, shape.columns));
    const spell = this.#speller(shapes, [...present.flatMap(({ child, parent }) => [child, parent]), ...known]);
    const all = [...present, ...logged, ...(await this.#guesses(present, known))];
    const spelled = all.map(({ child, parent }) => ({ child: spell(child), parent: spell(parent) }));
    return [...new Map([...present, ...spelled].map((each) => [JSON.stringify(each), each])).values()];
  }

  /**
   * Only the catalog has the older foreign keys of a table that is not captured, under today's names. So where a logged
   * key leads through such a table, a name that only one side knows may be any that only the other side knows.
   */
  async #guesses(present: readonly ColumnReference[], known: readonly ColumnName[]): Promise<ColumnReference[]> {
    const { control, selection, catalogReader } = this.context;
    const isOutside = (table: TableName): boolean => !selection.covers(table);
    const leaving = this.#logged.all.filter(({ parent, former }) => !former && isOutside(parent));
    if (leaving.length === 0) return [];
    const guesses: ColumnReference[] = [];
    const outsideParents = present.map(({ parent }) => parent).filter(isOutside);
    for (const { child, parent } of leaving)
      if (await isGone(control, parent)) guesses.push(...outsideParents.map((each) => ({ child, parent: each })));

    const knownKeys = new Set(known.map(keyOf));
    const returning = present.filter(
      ({ child, parent }) => isOutside(child) && !isOutside(parent) && !knownKeys.has(keyOf(parent)),
    );
    if (returning.length === 0) return guesses;
    const today = (await catalogReader.read()).tables.flatMap(({ definition }) =>
      namesOf(definition, definition.fields),
    );
    const todaysKeys = new Set(today.map(keyOf));
    const gone = known.filter((name) => !todaysKeys.has(keyOf(name)));
    return [...guesses, ...returning.flatMap(({ child }) => gone.map((parent) => ({ child, parent })))];
  }

  /** A statement may spell a column in any case, and a renamed table's shape keeps its old name until the next cut. */
  #speller(shapes: readonly Shape[], names: readonly ColumnName[]): (name: ColumnName) => ColumnName {
    const spellings = new Map(names.map((name) => [keyOf(name), name]));
    const byId = new Map(shapes.map((shape) => [shape.id, shape]));
    return (logged) => {
      const { schema, name } = byId.get(this.tracker.named(logged)?.shape.id ?? "") ?? logged;
      const renamed = { schema, name, column: logged.column };
      return spellings.get(keyOf(renamed)) ?? renamed;
    };
  }

  #primaryKeyOf(table: TableName): string[] {
    const definition = this.tracker.named(table)?.catalog.definition;
    return definition ? keyPlaces(definition).map((place) => definition.fields[place]!.name) : [];
  }
}

function keyOf(name: ColumnName): string {
  return `${formatTableName(name)} ${name.column.toLowerCase()}`;
}

function namesOf({ schema, name }: TableName, columns: readonly { readonly name: string }[]): ColumnName[] {
  return columns.map((column) => ({ schema, name, column: column.name }));
}

async function isGone(connection: Connection, name: ColumnName): Promise<boolean> {
  try {
    await connection.query(`select ${identifier(name.column)} from ${qualified(name)} limit 0`);
    return false;
  } catch (error) {
    if (hasErrno(error, ...ER.denied, ...NO_SUCH_TABLE, ER.badField)) return !hasErrno(error, ...ER.denied);
    throw error;
  }
}

export async function readColumnReferences(
  connection: Connection,
  tables: readonly TableName[],
): Promise<ColumnReference[]> {
  const rows: ReferenceRow[] = [];
  // Unless it is given one database, MariaDB opens every table of the server.
  const schemas = new Set(tables.map((table) => table.schema));
  for (const schema of schemas) {
    const found = await connection.query<ReferenceRow>(`
        select distinct table_schema as child_schema, table_name as child_table, column_name as child_column,
          referenced_table_schema as parent_schema, referenced_table_name as parent_table, referenced_column_name as parent_column
        from information_schema.key_column_usage where table_schema = ${literal(schema)} and referenced_table_name is not null order by 1, 2, 3, 4, 5, 6`);
    for (const row of found) {
      rows.push(row);
      // The loop also visits the databases that it adds.
      schemas.add(row.parent_schema);
    }
  }
  return rows.map(toColumnReference);
}
