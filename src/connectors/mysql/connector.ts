import type { SourceDefinition } from "../../domain/pipeline.ts";
import { parseTableName } from "../../domain/table-name.ts";
import { parseServerUrl } from "../../lib/url.ts";
import { type Connector, urlMistake } from "../common/connector.ts";
import { merge, mergeMistake } from "../common/merge-option.ts";
import { mysqlParameters } from "./parameters.ts";

export const mysql: Connector = {
  schemes: ["mysql", "mariadb"],
  source: {
    validate: ({ url }) => urlMistake(() => mysqlParameters(url, "source")),
    schemaIsDatabase: true,
    withDefaults: withQualifiedTables,
    load: async () => (await import("./source/source.ts")).createMysqlSource,
  },
  destination: {
    options: { merge },
    validate: (definition) =>
      urlMistake(() => mysqlParameters(definition.url, "destination")) ?? mergeMistake(definition),
    defaultSchema: ({ database }) => database,
    load: async () => (await import("./destination/destination.ts")).createMysqlDestination,
  },
};

/**
 * A pattern that names no database means the URL's: with mysql://host/shop, `orders` becomes `"shop".orders`.
 * Another database on the same server can then be the destination.
 */
function withQualifiedTables(source: SourceDefinition): SourceDefinition {
  const { database } = parseServerUrl(source.url);
  if (database === undefined) return source;
  const schema = `"${database.replaceAll('"', '""')}"`;
  return {
    ...source,
    tables: (source.tables ?? ["*"]).map((pattern) => (parseTableName(pattern) ? pattern : `${schema}.${pattern}`)),
  };
}
