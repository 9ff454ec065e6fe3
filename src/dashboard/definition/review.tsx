import type { VNode } from "preact";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { counted } from "../../lib/counts.ts";
import type { PlanReply } from "../../protocol/pipelines.ts";
import { shortList } from "../parts/format.ts";
import { Failed, Findings, Success } from "../parts/notices.tsx";
import { rowEffects } from "./draft/outcome.ts";
import type { Session } from "./session.ts";

const ORDER = { error: 0, warning: 1, info: 2 };

export function Review({ session: { outcome, unsaved, status } }: { readonly session: Session }): VNode | null {
  if (!outcome) return null;
  const { of: definition, plan, failure, saved } = outcome;
  if (!plan && !failure && !saved) return null;
  return (
    <section class="card review" aria-label="Result" tabindex={-1}>
      {saved && (
        <Success>
          Saved. <a href={`/pipelines/${definition.id}`}>{definition.id}</a> is{" "}
          {status?.status.toLowerCase() ?? "stopped"}.
        </Success>
      )}
      <Failed failure={failure} />
      {plan && <Plan {...{ plan, definition, unsaved }} />}
    </section>
  );
}

interface PlanProps {
  readonly plan: PlanReply;
  readonly definition: PipelineDefinition;
  readonly unsaved: boolean;
}

function Plan({ plan, definition, unsaved }: PlanProps): VNode {
  const effects = rowEffects(plan, definition);
  return (
    <>
      <h2>
        {plan.ok ? "The check passed." : "The check failed."}{" "}
        {unsaved && <span class="quiet">Nothing is saved yet.</span>}
      </h2>
      <Findings findings={plan.findings.toSorted((a, b) => ORDER[a.level] - ORDER[b.level])} />
      {plan.changes.length > 0 && <h3>What changes</h3>}
      {plan.changes.length > 0 && (
        <ul class="edits">
          {plan.changes.map(({ path, from, to }) => (
            <li>
              {from === null ? "+" : to === null ? "−" : "~"} {path} {from !== null && <del>{from}</del>}{" "}
              {from !== null && to !== null && "→"} {to !== null && <ins>{to}</ins>}
            </li>
          ))}
        </ul>
      )}
      {effects.length > 0 && <h3>What the next start does</h3>}
      {effects.map(({ what, tables, loses }) => (
        <div class={`notice ${loses ? "warning" : ""}`}>
          <b>{what}:</b> {shortList(tables)}
          {shortList(tables) !== tables.join(", ") && (
            <details>
              <summary>All {counted(tables.length, "table")}</summary>
              {tables.join(", ")}
            </details>
          )}
        </div>
      ))}
    </>
  );
}
