import * as Schema from "effect/Schema";
import { wholeNumber } from "../../lib/fields.ts";
import { type Connector, urlMistake } from "../common/connector.ts";
import { merge, mergeMistake } from "../common/merge-option.ts";
import { postgresParameters } from "./parameters.ts";

const copyConnections = { schema: wholeNumber(1, 16) };

export const postgres: Connector = {
  schemes: ["postgres", "postgresql"],
  withOwnPassword: async (url) => (await import("./own-password.ts")).withOwnPassword(url),
  source: {
    options: { keyless: { schema: Schema.Literals(["full", "insert-only"]) }, copyConnections },
    validate: ({ url }) => urlMistake(() => postgresParameters(url, "source")),
    hasSlot: true,
    holdsAllTypes: true,
    recordOrigin: ({ database, user }) => ({ connector: "postgresql", database: database ?? user ?? null }),
    async load(programs) {
      const { createPostgresSource } = await import("./source/source.ts");
      return (pipeline, definition) => createPostgresSource(pipeline, definition, programs);
    },
  },
  destination: {
    options: { copyConnections, merge },
    validate: (definition) =>
      urlMistake(() => postgresParameters(definition.url, "destination")) ?? mergeMistake(definition),
    // The name of the source's database would be a surprising name for a schema.
    defaultSchema: (_, source) => (source.schemaIsDatabase ? "public" : undefined),
    load: async () => (await import("./destination/destination.ts")).createPostgresDestination,
  },
};
