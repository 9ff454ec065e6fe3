import * as Effect from "effect/Effect";
import * as Schedule from "effect/Schedule";
import { fromCallback, type EventObject } from "xstate";
import type { Fact } from "../../../actors/events.ts";
import { pipelineMachine } from "../../../actors/pipeline.ts";
import type { ServiceInputs } from "../../../actors/setup.ts";
import { watchInterval } from "../../../actors/timing.ts";
import type { Problem } from "../../domain/errors.ts";
import { attempt, retryBackoff } from "../attempt.ts";
import type { Pipeline } from "./pipeline.ts";
import { outageOf, problemOf, runService } from "./run-service.ts";

const PROBE_TIMEOUT_MS = 30_000;

/** The chart with its real services. Each is an effect that is interrupted when the chart leaves its state. */
export function machineFor(pipeline: Pipeline): typeof pipelineMachine {
  const policy = pipeline.node.breaker;

  // While the control database is unavailable, the fact cannot be stored, so the chart stays in its state.
  const report = (fact: Fact): Effect.Effect<void> =>
    attempt((interrupted) =>
      pipeline.lifecycle.record(fact, () => !interrupted.aborted && pipeline.lifecycle.owned),
    ).pipe(Effect.retry(Schedule.spaced(500)), Effect.ignore);

  const probe = attempt(() => pipeline.flow.probe()).pipe(Effect.timeout(PROBE_TIMEOUT_MS));
  const destinationIsBack = Effect.eventually(Effect.delay(probe, watchInterval(policy)));
  const releaseLog = attempt(() => pipeline.releaseLog()).pipe(
    Effect.retry(retryBackoff),
    Effect.andThen(Effect.sync(() => (pipeline.statusCache.retainedBytes = 0))),
    Effect.ignore,
  );

  return pipelineMachine.provide({
    actors: {
      run: service<"run">(({ knownOutage }) => runService(pipeline, knownOutage, report)),
      release: service<"release">(({ log }) =>
        Effect.andThen(log ? releaseLog : Effect.promise(() => pipeline.stopRun()), report({ type: "RELEASED" })),
      ),
      retryTimer: service<"retryTimer">(({ until }) =>
        Effect.andThen(sleepUntil(until), report({ type: "RETRY_DUE" })),
      ),
      probeTimer: service<"probeTimer">(({ until, watch }) =>
        Effect.andThen(
          watch ? Effect.race(sleepUntil(until), destinationIsBack) : sleepUntil(until),
          report({ type: "PROBE_DUE" }),
        ),
      ),
      probe: service<"probe">(() =>
        Effect.matchEffect(probe, {
          onSuccess: () => report({ type: "PROBE_SUCCEEDED" }),
          onFailure: (error) => {
            if (!("kind" in error)) return report({ type: "PROBE_FAILED", error: outageOf(NO_ANSWER), policy });
            if (error.kind === "fatal") return report({ type: "FAILED", error: problemOf(error) });
            return report({ type: "PROBE_FAILED", error: outageOf(error), policy });
          },
        }),
      ),
    },
  });
}

const NO_ANSWER: Problem = {
  code: "destination.timeout",
  message: `the destination did not answer within ${PROBE_TIMEOUT_MS / 1000} s.`,
  fix: "Check the destination and the network to it.",
};

function service<Name extends keyof ServiceInputs>(program: (input: ServiceInputs[Name]) => Effect.Effect<void>) {
  return fromCallback<EventObject, ServiceInputs[Name]>(({ input }) => {
    const fiber = Effect.runFork(program(input));
    return () => fiber.interruptUnsafe();
  });
}

function sleepUntil(deadline: number): Effect.Effect<void> {
  return Effect.suspend(() => Effect.sleep(Math.max(0, deadline - Date.now())));
}
