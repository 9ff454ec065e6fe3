import { connectorFor } from "../../connectors/registry.ts";
import { InputError, type InputIssue } from "../../domain/input-error.ts";
import type { Mapping, PipelineDefinition, Rule } from "../../domain/pipeline.ts";
import { formatTableName, parseTableName } from "../../domain/table-name.ts";
import { decodeInput } from "../input/decode.ts";
import { PipelineSchema } from "./schema.ts";

/** Throws an InputError that names the path, cause and fix of each mistake. */
export function parseDefinition(input: unknown): PipelineDefinition {
  const definition = decodeInput(PipelineSchema, input, "pipeline.invalid");
  const mappings = definition.mappings ?? [];
  const issues = [
    ...repeated(mappings, "table", "Merge the two mappings into one."),
    ...repeated(mappings, "to", "Give each table a destination of its own."),
    ...outboxIssues(definition),
    ...(definition.rules ?? []).flatMap(ruleIssues),
  ];
  if (issues.length > 0) throw new InputError("pipeline.invalid", issues);
  return definition;
}

function repeated(mappings: readonly Mapping[], field: "table" | "to", fix: string): InputIssue[] {
  const firstUse = new Map<string, number>();
  return mappings.flatMap((mapping, index) => {
    const table = parseTableName(mapping[field] ?? "");
    if (table === null) return [];
    const name = formatTableName(table);
    const earlier = firstUse.get(name);
    if (earlier !== undefined)
      return [{ path: ["mappings", index, field], message: `mappings[${earlier}] names ${name} too`, fix }];
    firstUse.set(name, index);
    return [];
  });
}

function outboxIssues({ mappings = [], destination: { url, topic } }: PipelineDefinition): InputIssue[] {
  const { recordSink } = connectorFor(url) ?? {};
  const routes = topic?.includes("{route}") ?? recordSink?.options?.["topic"] !== undefined;
  const issues = mappings.flatMap(({ mode, outbox }, index): InputIssue[] => {
    const at = (field: string, message: string, fix: string) => [{ path: ["mappings", index, field], message, fix }];
    if (mode !== "outbox") return outbox ? at("outbox", "is only for the mode outbox", "Add mode: outbox.") : [];
    if (!recordSink)
      return at(
        "mode",
        "cannot be outbox, since the destination takes tables",
        "Send it to Kafka, NATS or a webhook, or use the mode append.",
      );
    if (routes && outbox?.route === null)
      return at("outbox", "has no route, and the topic needs one", "Set a destination.topic without {route}.");
    return [];
  });
  if (!topic?.includes("{route}") || mappings.some(({ mode }) => mode === "outbox")) return issues;
  const message = "has {route}, and no mapping has the mode outbox";
  return [...issues, { path: ["destination", "topic"], message, fix: "Add such a mapping, or take {route} out." }];
}

function ruleIssues({ drop = false, transforms }: Rule, index: number): InputIssue[] {
  const path = ["rules", index];
  if (drop === (transforms !== undefined)) {
    const message = drop ? "it has both drop and transforms" : "it says nothing of what to do with its columns";
    return [{ path, message, fix: "Give it either drop: true or a list of transforms." }];
  }
  const place = transforms?.findIndex(({ type }) => type === "concat") ?? -1;
  if (place < 0) return [];
  const message = "a concat names the columns of one table, and a rule covers many";
  return [{ path: [...path, "transforms", place], message, fix: "Put it in that table's mapping." }];
}
