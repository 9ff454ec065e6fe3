import type { Mapping, PipelineDefinition } from "../../../domain/pipeline.ts";
import type { Job } from "./jobs.ts";
import { isFields, isSame, valueAt } from "./paths.ts";

/** All that the user has entered. The controls show it and a save sends it, so the two cannot differ. */
export interface Draft {
  /** The whole definition, with the fields that have no control. The server has not validated it yet. */
  readonly definition: PipelineDefinition;
  /** Only a new pipeline has one, since it is not stored. */
  readonly job?: Job;
  /** Set while the definition is edited as text. `definition` is then the last text that could be read. */
  readonly text?: string;
  /** Why `text` cannot be read. */
  readonly unreadable?: string;
  /** The mappings of unticked tables. A table that is ticked again gets its own back, and so its hidden columns. */
  readonly setAside?: readonly Mapping[];
}

/** A stored definition, with its secrets redacted. */
export interface Stored {
  readonly definition: PipelineDefinition;
  readonly etag: string | null;
}

export const BLANK: PipelineDefinition = { id: "", source: { url: "" }, destination: { url: "" } };

export function differs({ definition, unreadable }: Draft, from: PipelineDefinition): boolean {
  return unreadable !== undefined || !isSame(definition, from);
}

export function asText(draft: Draft): Draft {
  return { ...draft, text: JSON.stringify(draft.definition, null, 2), unreadable: undefined };
}

export function withText(draft: Draft, text: string): Draft {
  try {
    const definition: unknown = JSON.parse(text);
    const unreadable = misshapen(definition, SHAPE, "");
    return unreadable
      ? { ...draft, text, unreadable }
      : { ...draft, text, unreadable, definition: definition as never };
  } catch (error) {
    return { ...draft, text, unreadable: `This is not valid JSON: ${(error as Error).message}` };
  }
}

/** A list has one item, the shape of all. In an object, `*` stands for every field, and `!` marks a required one. */
type Shape = "text" | readonly [Shape] | { readonly [field: string]: Shape };

const NAMES: Shape = ["text"];
const TREATMENT = { transforms: [{ "type!": "text" }] } as const;

/** Only what the controls must be able to rely on. The server judges the rest. */
const SHAPE: Shape = {
  "id!": "text",
  "source!": { "url!": "text", tables: NAMES, exclude: NAMES, topics: NAMES },
  "destination!": { "url!": "text" },
  mappings: [{ "table!": "text", columns: { "*": TREATMENT } }],
  rules: [{ "columns!": NAMES, tables: NAMES, ...TREATMENT }],
};

function misshapen(value: unknown, shape: Shape, path: string): string | undefined {
  const mustBe = (kind: string): string => `${path || "The definition"} must be ${kind}.`;
  if (shape === "text") return typeof value === "string" ? undefined : mustBe("text");
  if (Array.isArray(shape)) {
    if (!Array.isArray(value)) return mustBe("a list");
    return value.map((item, index) => misshapen(item, shape[0] as Shape, `${path}[${index}]`)).find(Boolean);
  }
  if (!isFields(value)) return mustBe("an object");
  const mistakes = Object.entries<Shape>(shape as Record<string, Shape>).flatMap(([field, inner]) =>
    (field === "*" ? Object.keys(value) : [field.replace("!", "")]).map((name) => {
      const given = valueAt(value, [name]);
      const isLeftOut = given === undefined && !field.endsWith("!");
      return isLeftOut ? undefined : misshapen(given, inner, path ? `${path}.${name}` : name);
    }),
  );
  return mistakes.find(Boolean);
}
