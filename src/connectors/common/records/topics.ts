import type { TableName } from "../../../domain/table-name.ts";
import { Flag, rule, text } from "../../../lib/fields.ts";
import { FORMAT_OPTION } from "./format-option.ts";

const TOPIC_PART = String.raw`(?:[\w-]|\{(?:prefix|pipelineId|schema|table|route)\})+`;
const TOPIC = new RegExp(`^${TOPIC_PART}(?:\\.${TOPIC_PART})*$`);

/** The options of a destination that publishes records to a broker's topics or subjects. */
export const TOPIC_OPTIONS = {
  ...FORMAT_OPTION,
  topic: {
    schema: text(249).check(
      rule(
        (topic) => TOPIC.test(topic),
        "letters, digits, _ and -, in parts joined by dots",
        "It may hold {prefix}, {pipelineId}, {schema} and {table}, as in {prefix}.{schema}.{table}, and for an outbox {route}.",
      ),
    ),
  },
  schemas: { schema: Flag },
};

/** Reads a `topic` option. `forbidden` matches the characters that the broker does not allow, which become `_`. */
export function topicPattern(pattern: string, prefix: string, pipelineId: string, forbidden: RegExp) {
  const filled = pattern.replaceAll("{prefix}", () => prefix).replaceAll("{pipelineId}", () => pipelineId);
  return {
    perTable: filled.includes("{table}"),
    /** The one name that it gives, if it does not depend on the table. */
    fixed: filled.includes("{") ? null : filled,
    /** The dotted parts before the first that depends on the table. */
    stem: filled.replace(/\.?[^.]*\{.*/, ""),
    /** With `*` for each dotted part that depends on the table. */
    wildcard: filled.replace(/[^.]*\{[^.]*/g, "*"),
    nameFor: ({ schema, name }: TableName, route = ""): string =>
      filled.replace(/\{(schema|table|route)\}/g, (_, part: "schema" | "table" | "route") =>
        ({ schema, table: name, route })[part].replace(forbidden, "_"),
      ),
  };
}
