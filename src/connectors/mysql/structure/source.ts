import { MYSQL_FORM, type MysqlStructure, type MysqlTable } from "../../../domain/mysql-structure.ts";
import type { StructureScope, StructureSource } from "../../../domain/structure.ts";
import { formatTableName, parseTableName, sameTable } from "../../../domain/table-name.ts";
import { shortDigest } from "../../../lib/digest.ts";
import type { CatalogTable } from "../source/catalog.ts";
import type { SourceContext } from "../source/context.ts";
import { spellerOf } from "../source/spelling.ts";
import { withExactDefaults } from "./exact-defaults.ts";
import { describePrograms, listPrograms, type Program } from "./programs.ts";
import { readTableRules } from "./table-rules.ts";

interface Reading {
  readonly tables: readonly CatalogTable[];
  readonly databases: readonly string[];
  readonly programs: readonly Program[];
  readonly stamp: string;
}

/** `open` gives a context whose connection lasts until the signal is aborted. */
export function createStructureSource(open: (signal: AbortSignal) => Promise<SourceContext>): StructureSource {
  // A run polls with one signal, and so keeps its connection.
  const sessions = new WeakMap<AbortSignal, Promise<SourceContext>>();
  const lastStamps = new WeakMap<SourceContext, { readonly logEnd: string; readonly stamp: string }>();
  const contextFor = (signal: AbortSignal): Promise<SourceContext> =>
    sessions.get(signal) ?? sessions.set(signal, open(signal)).get(signal)!;

  return {
    form: MYSQL_FORM,
    async stamp(signal) {
      const context = await contextFor(signal);
      // All DDL is logged, so the catalog is not read while the log stands still.
      const logEnd = JSON.stringify(await context.control.one(context.statusStatement));
      if (lastStamps.get(context)?.logEnd !== logEnd)
        lastStamps.set(context, { logEnd, stamp: (await readCatalog(context)).stamp });
      return lastStamps.get(context)!.stamp;
    },
    read: async (scope, signal) => readStructure(await contextFor(signal), scope),
  };
}

async function readCatalog({ catalogReader, control }: SourceContext): Promise<Reading> {
  const { tables, fingerprint } = await catalogReader.read();
  const databases = [...new Set(tables.map(({ definition }) => definition.schema))];
  const captured = new Set(tables.map(({ definition }) => formatTableName(definition)));
  const programs = (await listPrograms(control, databases)).filter(
    ({ schema, subject }) => subject === null || captured.has(formatTableName({ schema, name: subject })),
  );
  return { tables, databases, programs, stamp: shortDigest([fingerprint, programs]) };
}

async function readStructure(context: SourceContext, scope: StructureScope): Promise<MysqlStructure> {
  const { control, mariadb } = context;
  const { destination, mappings = [] } = scope.definition;
  const carried = new Map((await scope.tables()).map((table) => [formatTableName(table.source), table]));
  const catalog = await readCatalog(context);
  const names = catalog.tables.map(({ definition }) => definition);
  const dialect = context.ignoresCase ? { ...context.dialect, spell: spellerOf(names) } : context.dialect;

  const tables: MysqlTable[] = [];
  for (const { definition, text, counter } of catalog.tables) {
    // A table that was made between the two readings has changed the stamp, and is read the next time.
    const table = carried.get(formatTableName(definition));
    if (!table) continue;
    const rules = readTableRules(definition, text, dialect);
    const columns = await withExactDefaults(control, definition, rules.columns, mariadb);
    const filtered = mappings.some((each) => each.where?.length && sameTable(parseTableName(each.table)!, definition));
    tables.push({ ...table, ...rules, columns, filtered, nextValue: counter });
  }
  const onlyIndexes = destination.structure === "indexes";
  const programs = onlyIndexes ? [] : await describePrograms(control, catalog.programs, catalog.databases);
  return { form: MYSQL_FORM, onlyIndexes, naming: destination.names ?? "keep", tables, programs };
}
