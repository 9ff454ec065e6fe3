import * as Schema from "effect/Schema";
import { FileFields, PipelineSchema } from "../../config/definition/schema.ts";

const PIPELINE = { $ref: "#/$defs/pipeline" };
const LIST = { type: "array", items: PIPELINE };
const VARIABLE = { type: "string", pattern: String.raw`\$\{.+\}`, description: "Filled in from the environment." };

/** The JSON Schema of a file for `syncflow apply`: one pipeline, a list, or `pipelines: [...]`. */
export function pipelineFileSchema(): object {
  const { schema, definitions } = Schema.toJsonSchemaDocument(PipelineSchema, { onExcessProperty: "error" });
  const inFile = Schema.toJsonSchemaDocument(FileFields).schema;
  const pipeline = { ...schema, properties: { ...(schema.properties as object), ...(inFile.properties as object) } };
  const withVariables = JSON.parse(JSON.stringify({ ...definitions, pipeline }), allowVariable) as object;
  return {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    title: "SyncFlow pipeline file",
    anyOf: [
      PIPELINE,
      LIST,
      {
        type: "object",
        properties: { pipelines: LIST },
        patternProperties: { "^x-": true },
        required: ["pipelines"],
        additionalProperties: false,
      },
    ],
    $defs: { ...withVariables, variable: VARIABLE },
  };
}

/** An editor sees the file before variables are expanded, so a string with a pattern or enum may be `${NAME}`. */
function allowVariable(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || !("type" in value) || value.type !== "string") return value;
  return /"(pattern|enum)":/.test(JSON.stringify(value)) ? { anyOf: [value, { $ref: "#/$defs/variable" }] } : value;
}
