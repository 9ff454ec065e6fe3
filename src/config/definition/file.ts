import { InputError, inputError, type InputIssue } from "../../domain/input-error.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { decodeInput } from "../input/decode.ts";
import { suggest } from "../input/nearest.ts";
import { Variables } from "../input/variables.ts";
import { readYamlFile, type YamlDocument } from "../input/yaml-file.ts";
import type { Environment } from "../settings/written.ts";
import { parseDefinition } from "./parse.ts";
import { FileFields } from "./schema.ts";

type Path = InputIssue["path"];

/** A definition, with the state that `apply` is to bring about. The API stores no such field. */
export type FilePipeline = PipelineDefinition & typeof FileFields.Type;

/** Each YAML document holds one pipeline, a list, or `pipelines: [...]`. Its InputError gives each mistake's line. */
export function readPipelineFile(file: string, env: Environment): FilePipeline[] {
  const variables = new Variables(env);
  const definitions = new Map<string, FilePipeline>();
  const issues: InputIssue[] = [];
  for (const document of readYamlFile(file, (text) => variables.protect(text)))
    for (const [base, written] of entries(document)) {
      const report = (issue: InputIssue): void => {
        const path = [...base, ...issue.path];
        issues.push({ ...issue, path, origin: document.originOf(path) });
      };
      try {
        const definition = parseFilePipeline(variables.expand(written));
        if (definitions.has(definition.id))
          report({ path: ["id"], message: `"${definition.id}" is used twice`, fix: "Give each pipeline its own id." });
        definitions.set(definition.id, definition);
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        error.issues.forEach(report);
      }
    }
  if (issues.length > 0) throw new InputError("pipeline.invalid", issues);
  if (definitions.size === 0)
    throw inputError("pipeline.invalid", "holds no pipeline", "Give it an id, a source and a destination.", file);
  return [...definitions.values()];
}

function parseFilePipeline(written: unknown): FilePipeline {
  if (typeof written !== "object" || written === null || !("state" in written)) return parseDefinition(written);
  const { state, ...definition } = written;
  return { ...parseDefinition(definition), ...decodeInput(FileFields, { state }, "pipeline.invalid") };
}

function entries({ value, originOf }: YamlDocument): [Path, unknown][] {
  if (Array.isArray(value)) return value.map((each, index) => [[index], each]);
  if (typeof value !== "object" || value === null || !("pipelines" in value)) return [[[], value]];
  // As in Compose files, `x-` keys are a place for anchors.
  const unknownKey = Object.keys(value).find((key) => key !== "pipelines" && !key.startsWith("x-"));
  const refuse = (key: string, message: string, fix: string): InputError =>
    new InputError("pipeline.invalid", [{ path: [key], message, fix, origin: originOf([key]) }]);
  if (unknownKey !== undefined) throw refuse(unknownKey, "is not a known field", suggest(unknownKey, ["pipelines"]));
  if (!Array.isArray(value.pipelines)) throw refuse("pipelines", "must be a list", 'Begin each pipeline with "- ".');
  return value.pipelines.map((each, index) => [["pipelines", index], each]);
}
