import type { FlowError } from "../../domain/errors.ts";
import { mayBeUnfit } from "../delivery/unfit-values.ts";
import type { RoutedChange, SingleRows, WritePath } from "../delivery/write-path.ts";
import type { DeadLetters } from "./dead-letters.ts";
import { supersede, type Superseding } from "./supersede.ts";

/** Writes the rows that cannot go with a batch, and makes a dead letter of one that keeps being rejected. */
export class SingleRowWriter implements SingleRows {
  constructor(
    private readonly path: Pick<WritePath, "tryWrite" | "latestRow" | "removeRow">,
    private readonly deadLetters: DeadLetters,
    private readonly maxAttempts: number,
  ) {}

  needs(change: RoutedChange): boolean {
    return this.deadLetters.pending.concerns(change) || mayBeUnfit(change);
  }

  async write(original: RoutedChange, firstRejection?: FlowError): Promise<boolean> {
    const { deadLetters } = this;
    const overtakes = deadLetters.pending.concerns(original);
    const { change, replaces }: Superseding = overtakes
      ? await supersede(deadLetters, this.path, original)
      : { change: original };
    if (!change) return true;
    for (let attempts = 1; ; attempts++) {
      const rejection = attempts === 1 && firstRejection ? firstRejection : await this.path.tryWrite(change);
      if (!rejection) return true;
      if (attempts < this.maxAttempts && !deadLetters.isFlood(change.table.table, rejection.code)) continue;
      await deadLetters.add(change, rejection, attempts, replaces);
      return false;
    }
  }
}
