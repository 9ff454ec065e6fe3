import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { Failure, isRefusal } from "../../client/failure.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import type { PlanReply } from "../../protocol/pipelines.ts";
import type { FieldIssue } from "../../protocol/problem.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { client, toFailure } from "../state/api.ts";
import { navigate, store, useDashboard } from "../state/store.ts";
import { setUnsaved } from "../state/unsaved.ts";
import { combine } from "./draft/combine.ts";
import { asText, BLANK, differs, type Draft, type Stored } from "./draft/draft.ts";
import { followEnds, withJob } from "./draft/jobs.ts";
import { issuesOf } from "./draft/outcome.ts";
import type { Editing } from "./editing.ts";
import { readDefinition, storeDefinition } from "./saving.ts";

const LOOK_EVERY_MS = 3000;

/** What came of a check or a save. It is shown only while the draft is still `of`, and the pipeline as idle or not. */
export interface Outcome {
  readonly of: PipelineDefinition;
  readonly wasIdle: boolean;
  readonly plan?: PlanReply;
  readonly failure?: Failure;
  readonly saved?: true;
}

interface State {
  readonly draft: Draft;
  readonly stored?: Stored;
  /** What someone else has stored since, while the draft had changes. */
  readonly theirs?: Stored;
  readonly outcome?: Outcome;
}

export interface Session extends Editing {
  /** Undefined until the pipeline is created. */
  readonly status: StatusReply | undefined;
  readonly unsaved: boolean;
  readonly theirs: Stored | undefined;
  readonly outcome: Outcome | undefined;
  readonly working: "checking" | "saving" | undefined;
  readonly check: () => void;
  readonly save: (start: boolean) => void;
  readonly discard: () => void;
  readonly combineWithTheirs: () => void;
}

/** One person's work on one definition, from the first keystroke to the save. */
export function useSession(loaded: Stored | undefined): Session {
  const [state, setState] = useState<State>({ stored: loaded, draft: { definition: loaded?.definition ?? BLANK } });
  const [working, setWorking] = useState<Session["working"]>();
  const { draft, stored, theirs } = state;
  const { definition } = draft;
  const unsaved = isUnsaved(state);
  const statusIn = ({ latest }: ReturnType<typeof useDashboard>): StatusReply | undefined =>
    latest?.items.find(({ pipelineId }) => pipelineId === stored?.definition.id);
  const status = statusIn(useDashboard());
  const outcome = currentOutcome(state, status);

  useLayoutEffect(() => {
    setUnsaved(unsaved);
    return () => setUnsaved(false);
  }, [unsaved]);

  useEffect(() => {
    if (!stored || working === "saving") return undefined;
    const obsolete = new AbortController();
    // A failure needs no notice here, since a save would meet it too.
    const timer = setInterval(() => void (document.hidden || look(obsolete.signal).catch(() => {})), LOOK_EVERY_MS);
    return () => (clearInterval(timer), obsolete.abort());
  }, [stored, working]);

  async function look(signal?: AbortSignal): Promise<void> {
    const latest = await readDefinition(stored!.definition.id, signal);
    setState((now) => {
      if (now.stored !== stored || latest.etag === stored!.etag) return now;
      return isUnsaved(now) ? { ...now, theirs: latest } : basedOn(now, latest);
    });
  }

  const report = (found: Omit<Outcome, "of" | "wasIdle">, of = definition): void =>
    setState((now) => ({ ...now, outcome: { ...found, of, wasIdle: isIdle(statusIn(store.getSnapshot().context)) } }));

  function run(kind: Session["working"], work: () => Promise<void>): void {
    if (working || theirs || draft.unreadable) return;
    setWorking(kind);
    work()
      .catch((error: unknown) => (isRefusal(error, 412) ? look() : Promise.reject(error)))
      .catch((error: unknown) => report({ failure: toFailure(error) }))
      .finally(() => setWorking(undefined));
  }

  async function check(): Promise<void> {
    report({});
    if (stored && definition.id !== stored.definition.id) throw idMistake("cannot be changed", "Put the old one back.");
    const plan = await client.plan(definition);
    if (!stored && plan.etag !== null) throw idMistake("belongs to another pipeline", "Choose another id.");
    if (stored && plan.etag !== stored.etag) await look();
    else report({ plan });
  }

  async function save(start: boolean): Promise<void> {
    const saved = await storeDefinition(definition, stored);
    setState((now) => basedOn(now, saved));
    setUnsaved(false);
    try {
      if (start) await client.start(definition.id, { ifMatch: saved.etag });
      if (start && !loaded) navigate(`/pipelines/${definition.id}`);
      else report({ saved: true }, saved.definition);
    } catch (error) {
      report({ saved: true, failure: toFailure(error) }, saved.definition);
    }
  }

  const change: Editing["change"] = (make) => setState((now) => ({ ...now, draft: make(now.draft) }));
  return {
    draft,
    stored,
    theirs,
    status,
    unsaved,
    outcome,
    working,
    issues: outcome ? issuesIn(outcome) : [],
    change,
    edit: (make) =>
      change((now) => {
        const edited = make(now.definition);
        return { ...now, definition: now.job ? followEnds(now.definition, edited, now.job) : edited };
      }),
    check: () => run("checking", check),
    save: (start) => run("saving", () => save(start)),
    discard: () => setState((now) => basedOn(now, now.theirs ?? now.stored!)),
    combineWithTheirs: () =>
      setState((now) =>
        basedOn(now, now.theirs!, combine(now.stored!.definition, now.draft.definition, now.theirs!.definition)),
      ),
  };
}

export function isIdle(status: StatusReply | undefined): boolean {
  return !status || status.status === "STOPPED" || status.status === "FAILED";
}

/** That a save was made stays true whatever the pipeline does next. A plan or a refusal does not. */
function currentOutcome({ outcome, draft, theirs }: State, status: StatusReply | undefined): Outcome | undefined {
  if (outcome?.of !== draft.definition || draft.unreadable || theirs) return undefined;
  return outcome.wasIdle === isIdle(status) || (outcome.saved && !outcome.failure) ? outcome : undefined;
}

function isUnsaved({ draft, stored }: State): boolean {
  return differs(draft, stored?.definition ?? (draft.job ? withJob(BLANK, undefined, draft.job) : BLANK));
}

/** Begins again from a stored definition. Nothing of the old draft stays, so neither do the secrets that were typed. */
function basedOn({ draft }: State, stored: Stored, definition = stored.definition): State {
  return { stored, draft: draft.text === undefined ? { definition } : asText({ definition }) };
}

function issuesIn({ plan, failure }: Outcome): FieldIssue[] {
  return [...(failure?.issues ?? []), ...issuesOf(failure?.findings ?? plan?.findings ?? [])];
}

function idMistake(message: string, fix: string): Failure {
  const problem = { code: "pipeline.invalid", message: `id: ${message}`, fix } as const;
  return new Failure(problem, undefined, [], [{ field: "id", message, fix }]);
}
