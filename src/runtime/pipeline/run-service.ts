import * as Effect from "effect/Effect";
import * as Queue from "effect/Queue";
import type { Fact } from "../../../actors/events.ts";
import { unthrottleDelay } from "../../../actors/timing.ts";
import { ControlBehind } from "../../domain/control-behind.ts";
import { isUnlisted } from "../../domain/error-catalogue.ts";
import { FlowError, toFlowError, type Problem } from "../../domain/errors.ts";
import type { Phase } from "../../domain/pipeline-flow.ts";
import { attempt, retryBackoff } from "../attempt.ts";
import { withoutPasswords } from "../log.ts";
import { keepAuditing } from "./audit.ts";
import { stageFact } from "./migration.ts";
import type { LifecycleListener, Pipeline } from "./pipeline.ts";

/**
 * Starts a run and reports its facts until it ends. `knownOutage` is the code of the error that the event log already
 * holds. While connecting fails with that code, this retries and stores nothing. Outages of the destination are the
 * exception: each one is reported, because the breaker counts them.
 */
export function runService(
  pipeline: Pipeline,
  knownOutage: string | null,
  report: (fact: Fact) => Effect.Effect<void>,
): Effect.Effect<void> {
  const { breaker, log } = pipeline.node;
  let connected = false;

  const oneRun = Effect.gen(function* () {
    yield* Effect.promise(() => pipeline.stopRun());
    const reports = yield* Queue.unbounded<Fact | FlowError>();
    const listener = listenerFor((item) => Queue.offerUnsafe(reports, item));
    const untilScopeCloses = yield* Effect.abortSignal;
    yield* attempt(() => pipeline.startRun(listener, untilScopeCloses));
    void keepAuditing(pipeline, untilScopeCloses);
    for (;;) {
      const item = yield* Queue.take(reports);
      if (item instanceof FlowError) return yield* Effect.fail(item);
      connected = true;
      yield* report(item);
    }
  });

  // A run that ends to set one table aside is no outage. The next follows at once, and the chart does not see it.
  const restarts = ({ code }: FlowError): boolean => code === "pipeline.restarting";
  const noteRestart = (error: FlowError): Effect.Effect<void> => {
    if (!restarts(error)) return Effect.void;
    log.warn(withoutPasswords(error.message), { pipeline: pipeline.id, code: error.code });
    return report({ type: "UNTHROTTLED" });
  };

  return Effect.scoped(oneRun).pipe(
    Effect.tapError(noteRestart),
    Effect.retry({ while: restarts }),
    Effect.retry({
      while: ({ kind, side, code }) => !connected && kind !== "fatal" && side !== "destination" && code === knownOutage,
      schedule: retryBackoff,
    }),
    Effect.catch((error) => {
      if (error.code === "pipeline.unexpected" && error.cause instanceof Error)
        log.error("defect", { pipeline: pipeline.id, stack: error.cause.stack });
      if (error instanceof ControlBehind) {
        const { code, cutOver } = error;
        if (code === "pipeline.cut-over") return report({ type: "CUT_OVER", since: cutOver });
        return report({ type: "FAILED", error: problemOf(error), cutOver });
      }
      if (error.kind === "fatal") return report({ type: "FAILED", error: problemOf(error) });
      return report({ type: "INTERRUPTED", side: error.side, error: outageOf(error), policy: breaker });
    }),
  );
}

export function problemOf({ code, message, fix }: Problem): Problem {
  return { code, message: withoutPasswords(message), fix: withoutPasswords(fix) };
}

/** A connector's error may also answer a check or a request, which nobody repeats. So the promise is added here. */
export function outageOf(error: Problem): Problem {
  const promise = isUnlisted(error.code) ? "SyncFlow tries again a few times." : "SyncFlow keeps trying.";
  return problemOf({ code: error.code, message: error.message, fix: `${error.fix} ${promise}` });
}

function listenerFor(send: (item: Fact | FlowError) => void): LifecycleListener {
  let throttledAt: number[] = [];
  let unthrottling: NodeJS.Timeout | undefined;
  let current: Phase = "snapshot";
  const phaseChanged = (phase: Phase): void => send({ type: "PHASE_CHANGED", phase: (current = phase) });
  return {
    // After a restart that the chart has not seen, it takes only the second of these.
    connected: (phase) => {
      send({ type: "CONNECTED", phase });
      phaseChanged(phase);
    },
    phaseChanged,
    stageChanged: (stage) => send(stageFact(stage, current)),
    healthy: () => send({ type: "RECOVERED" }),
    ended: (error) => send(toFlowError(error)),
    // Delay UNTHROTTLED, so that a queue that keeps filling up does not store two events each time.
    pressureChanged: (throttled) => {
      clearTimeout(unthrottling);
      if (throttled) {
        throttledAt = [...throttledAt.slice(-10), Date.now()];
        send({ type: "THROTTLED" });
      } else {
        const delay = unthrottleDelay(throttledAt, Date.now());
        unthrottling = setTimeout(() => send({ type: "UNTHROTTLED" }), delay).unref();
      }
    },
  };
}
