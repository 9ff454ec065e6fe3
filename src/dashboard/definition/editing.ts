import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import type { FieldIssue } from "../../protocol/problem.ts";
import type { Draft, Stored } from "./draft/draft.ts";

/** What every control reads and writes. None keeps a value of the definition for itself. */
export interface Editing {
  readonly draft: Draft;
  /** Undefined until a new pipeline is created. */
  readonly stored: Stored | undefined;
  readonly issues: readonly FieldIssue[];
  readonly change: (change: (draft: Draft) => Draft) => void;
  readonly edit: (edit: (definition: PipelineDefinition) => PipelineDefinition) => void;
}

export const EditingContext = createContext<Editing | null>(null);

export function useEditing(): Editing {
  return useContext(EditingContext)!;
}
