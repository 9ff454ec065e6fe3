import type { DeadLetterTally, Phase, RunListener } from "../../domain/pipeline-flow.ts";
import type { DeliveryProgress } from "../delivery/delivery-progress.ts";

/** Tells the pipeline's actor what delivery's progress means, each thing once. */
export class RunReporter {
  readonly #eventsAtStart: number;
  #phase: Phase;
  #healthy = false;

  constructor(
    private readonly listener: RunListener,
    private readonly progress: DeliveryProgress,
  ) {
    this.#eventsAtStart = progress.checkpoint.eventCount;
    this.#phase = progress.phase;
  }

  connected(): void {
    this.listener.connected(this.#phase);
  }

  committed(deadLetters: readonly DeadLetterTally[]): void {
    if (deadLetters.length > 0) this.listener.deadLettered(deadLetters);
    this.#report(this.progress.checkpoint.eventCount > this.#eventsAtStart);
  }

  caughtUp(): void {
    this.#report(true);
  }

  #report(healthy: boolean): void {
    const { phase } = this.progress;
    if (phase !== this.#phase) this.listener.phaseChanged((this.#phase = phase));
    if (healthy && !this.#healthy) this.listener.healthy();
    this.#healthy ||= healthy;
  }
}
