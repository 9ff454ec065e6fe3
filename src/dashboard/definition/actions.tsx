import type { VNode } from "preact";
import { asText } from "./draft/draft.ts";
import { isIdle, type Session } from "./session.ts";

type Save = readonly [label: string, start: boolean];

/** Stays in view. A save is offered only under the plan of this very draft. */
export function Actions({ session }: { readonly session: Session }): VNode {
  const { draft, stored, unsaved, outcome, working, theirs } = session;
  const plan = outcome?.plan;
  const saves = plan ? savesFor(session, plan.ok) : [];
  const blocked = working !== undefined || theirs !== undefined || draft.unreadable !== undefined;
  const isText = draft.text !== undefined;
  const switchView = (): void => session.change((now) => (isText ? { ...now, text: undefined } : asText(now)));
  return (
    <div class="card actions">
      {theirs && <Conflict session={session} />}
      <div class="bar">
        <button class={plan?.ok && saves.length > 0 ? undefined : "primary"} aria-disabled={blocked}>
          Check both ends
        </button>
        {saves.map(([label, start], index) => (
          <button
            type="button"
            key={start}
            class={index === 0 && plan?.ok ? "primary" : undefined}
            aria-disabled={blocked}
            onClick={() => session.save(start)}
          >
            {label}
          </button>
        ))}
        <span class="quiet" role="status">
          {working ? (working === "saving" ? "Saving…" : "Checking…") : noteOn(session, saves)}
        </span>
        <span class="bar last">
          {stored && unsaved && !theirs && (
            <button
              type="button"
              disabled={working === "saving"}
              onClick={() => confirm("Discard your changes?") && session.discard()}
            >
              Discard
            </button>
          )}
          <button type="button" disabled={draft.unreadable !== undefined} onClick={switchView}>
            {isText ? "Back to the form" : "Edit as text"}
          </button>
        </span>
      </div>
    </div>
  );
}

function Conflict({ session }: { readonly session: Session }): VNode {
  return (
    <div class="notice warning" role="alert">
      <p>
        <b>Someone else has edited this pipeline since you opened it.</b> Your changes are still here, and are not
        saved. If you combine the two, the check shows what yours change in theirs.
      </p>
      <div class="bar">
        <button type="button" disabled={session.draft.unreadable !== undefined} onClick={session.combineWithTheirs}>
          Combine mine with theirs
        </button>
        <button type="button" onClick={session.discard}>
          Discard mine
        </button>
      </div>
    </div>
  );
}

/** As with `apply`, an edit that fails its check does not stop a pipeline. The first is the usual one. */
function savesFor({ stored, unsaved, status }: Session, ok: boolean): Save[] {
  const state = status?.status ?? "STOPPED";
  if (!stored)
    return ok
      ? [
          ["Create and start", true],
          ["Create only", false],
        ]
      : [["Create anyway", false]];
  const mayStart = ok && !status?.cutOver;
  if (!unsaved && status?.error?.code !== "control.restored")
    return isIdle(status) && mayStart ? [["Start pipeline", true]] : [];
  if (!ok) return isIdle(status) ? [["Save anyway", false]] : [];
  const stop: Save = [state === "STOPPED" ? "Save" : "Save and stop", false];
  if (!mayStart) return [stop];
  return state === "STOPPED" || state === "PAUSED"
    ? [stop, ["Save and start", true]]
    : [["Save and restart", true], stop];
}

function noteOn({ stored, unsaved, outcome, theirs }: Session, saves: readonly Save[]): string {
  if (outcome?.plan?.ok === false && unsaved && saves.length === 0)
    return "Mend the errors to save. The pipeline goes on as it was.";
  if (outcome?.plan?.ok === false || outcome?.failure) return "Mend the errors, and check again.";
  if (!unsaved || theirs) return "";
  if (outcome?.plan) return "Not saved yet.";
  return stored ? "Unsaved changes. Check them to save." : "Check the pipeline to create it.";
}
