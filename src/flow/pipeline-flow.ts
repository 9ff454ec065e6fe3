import type { DeadLetter } from "../domain/dead-letter.ts";
import type { DestinationTransaction } from "../domain/destination.ts";
import type { LetterChoice, PipelineFlow } from "../domain/pipeline-flow.ts";
import { tableMatcher, parseTableName } from "../domain/table-name.ts";
import type { Hints } from "./active-run.ts";
import { crashPoint } from "./crash-point.ts";
import { replayLetter } from "./delivery/letter-replay.ts";
import { Letters } from "./delivery/letters.ts";
import { copyLetters, withSession } from "./follow-up.ts";
import type { FlowParts } from "./parts.ts";
import { preflight } from "./preflight.ts";
import { PipelineRun } from "./run.ts";

type LetterAction = (transaction: DestinationTransaction, letters: Letters, id: number) => Promise<DeadLetter>;

/** Delivery waits for each such transaction, so they are kept short. */
const LETTERS_PER_TRANSACTION = 200;

export function createPipelineFlow(parts: FlowParts): PipelineFlow {
  const { source, queue, destination } = parts;
  const hints: Hints = { singlyUntil: 0 };
  return {
    check: () => preflight(parts),
    run: (epoch, listener) => new PipelineRun(parts, epoch, hints, listener),
    probe: () => destination.probe(),
    retainedBytes: () => source.retainedBytes(),
    releaseLog: () => source.releaseLog(),
    replayLetters: (choice) => settleLetters(parts, choice, replayLetter),
    discardLetters: (choice) => settleLetters(parts, choice, discardLetter),
    async remove({ force }) {
      // The source may hold a slot even where no run got as far as the destination.
      const ran = (await parts.store.loadOffset()) !== null;
      for (const part of [source, destination, queue]) {
        const needed = !force && (ran || part === source);
        await part.remove().catch((error: unknown) => (needed ? Promise.reject(error) : undefined));
      }
    },
  };
}

async function discardLetter(transaction: DestinationTransaction, letters: Letters, id: number): Promise<DeadLetter> {
  return letters.save(transaction, { ...(await transaction.letter(id)), status: "discarded" });
}

// Holding the checkpoint's lock, so that no newer change can slip in between a letter's check and its write.
async function settleLetters(
  { destination, store }: FlowParts,
  choice: LetterChoice,
  action: LetterAction,
): Promise<DeadLetter[]> {
  const inTable = tableMatcher([choice.table ?? "*"]);
  return withSession(destination, null, async (session) => {
    const letters = new Letters(Infinity);
    const settled: DeadLetter[] = [];
    for (let more = (await session.load()) !== null, newest = Infinity; more;) {
      const transaction = await session.begin();
      await letters.refresh(transaction);
      newest = Math.min(newest, transaction.letterMarks.id);
      const after = settled.at(-1)?.id ?? 0;
      const chosen = letters
        .pending()
        .filter(
          ({ id, table }) => id > after && id <= newest && id === (choice.id ?? id) && inTable(parseTableName(table)!),
        )
        .toSorted((a, b) => a.id - b.id);
      for (const { id } of chosen.slice(0, LETTERS_PER_TRANSACTION))
        settled.push(await action(transaction, letters, id));
      crashPoint("inside-letter-replay");
      await transaction.commit(null);
      more = chosen.length > LETTERS_PER_TRANSACTION;
    }
    await copyLetters(session, store);
    return settled;
  });
}
