import type { DeadLetterFilter } from "../../control/pipeline-store.ts";
import { type DeadLetter, type DeadLetterRequest, sizeOf } from "../../domain/dead-letter.ts";
import { decodeRow } from "../../domain/row.ts";
import type { TableVerdict, VerifyReport } from "../../domain/verification.ts";
import type { DeadLetterReply } from "../../protocol/dead-letters.ts";
import { refuse, type Refusal } from "../refusal.ts";
import { requireNotCutOver } from "./after-cutover.ts";
import type { Pipeline } from "./pipeline.ts";
import { callRun } from "./run-calls.ts";

/** A reply holds whole rows up to this size. Those after that are abridged. */
const WHOLE_BYTES = 8 * 1024 * 1024;
const ABRIDGED = { valueLength: 200, rowLength: 1000, messageLength: 500 };

/** A single dead letter is always whole. */
export async function listDeadLetters({ store }: Pipeline, filter: DeadLetterFilter): Promise<DeadLetterReply[]> {
  const replies: DeadLetterReply[] = [];
  let bytes = 0;
  for await (const deadLetter of store.deadLetters(filter)) {
    bytes += sizeOf(deadLetter);
    replies.push(bytes > WHOLE_BYTES && filter.limit > 1 ? abridge(toReply(deadLetter)) : toReply(deadLetter));
  }
  return replies;
}

/** Returns the dead letters that were pending, as they are afterwards. */
export async function replayOrDiscardAll(
  pipeline: Pipeline,
  request: DeadLetterRequest,
  signal: AbortSignal,
  force = false,
): Promise<DeadLetterReply[]> {
  const ids = await callRun(pipeline, { kind: "deadLetters", ...request, force }, { signal, progressed() {} });
  const message = request.action === "replay" ? "dead letters replayed" : "dead letters discarded";
  pipeline.node.log.info(message, { pipeline: pipeline.id, count: ids.length });
  return listDeadLetters(pipeline, { ids, limit: ids.length });
}

/** `writtenId` is the dead letter's id as the caller wrote it. */
export async function replayOrDiscardOne(
  pipeline: Pipeline,
  action: DeadLetterRequest["action"],
  writtenId: string,
  signal: AbortSignal,
  force = false,
): Promise<DeadLetterReply> {
  if (action === "replay") requireNotCutOver(pipeline, "replaying dead letters", force);
  const { id, status } = await findDeadLetter(pipeline, writtenId);
  if (status !== "pending") throw notPending(id, status);
  // The control database holds only a copy. The destination may have superseded the dead letter since.
  const [deadLetter] = await replayOrDiscardAll(pipeline, { action, id }, signal, force);
  if (deadLetter === undefined) throw notPending(id, "no longer pending");
  return deadLetter;
}

export async function findDeadLetter(pipeline: Pipeline, writtenId: string): Promise<DeadLetterReply> {
  const [deadLetter] = /^\d{1,15}$/.test(writtenId)
    ? await listDeadLetters(pipeline, { ids: [Number(writtenId)], limit: 1 })
    : [];
  if (deadLetter) return deadLetter;
  const message = `the pipeline ${pipeline.id} has no dead letter with this id.`;
  throw refuse("not-found", "dead-letter.not-found", message, "List its dead letters to see their ids.");
}

/** Adds the destination's own words to each repair that failed. They may quote a row, so an audit does without them. */
export async function withRejections(pipeline: Pipeline, report: VerifyReport): Promise<VerifyReport> {
  const tables: TableVerdict[] = [];
  for (const verdict of report.tables) {
    const { table, keys, repair } = verdict;
    const id = keys.find(({ deadLetter }) => deadLetter)?.deadLetter;
    const filter = id ? { ids: [id] } : ({ table, status: "pending" } as const);
    const [rejected] = repair?.mended === false ? await listDeadLetters(pipeline, { ...filter, limit: 1 }) : [];
    const rejection = rejected && { deadLetter: rejected.id, error: abridge(rejected).error };
    tables.push(repair && rejection ? { ...verdict, repair: { ...repair, rejection } } : verdict);
  }
  return { ...report, tables };
}

function notPending(id: number, status: string): Refusal {
  const fix = "No action is needed: only a pending dead letter can be replayed or discarded.";
  return refuse("conflict", "dead-letter.not-pending", `the dead letter ${id} is ${status}.`, fix);
}

function toReply(deadLetter: DeadLetter): DeadLetterReply {
  const { id, table, operation, position, columns, error, attempts, replayCount, status, createdAt } = deadLetter;
  const text = deadLetter.after ?? deadLetter.before;
  const values = text === null ? [] : decodeRow(Buffer.from(text));
  const row = Object.fromEntries(
    columns.flatMap(({ name }, index) => (values[index] === undefined ? [] : [[name, values[index]] as const])),
  );
  return { id, table, operation, position, row, error, attempts, replayCount, status, createdAt };
}

function abridge(reply: DeadLetterReply): DeadLetterReply {
  const all = Object.entries(reply.row);
  let length = 0;
  const kept = all.filter(([name, value]) => {
    const valueLength = value?.length ?? 0;
    return valueLength <= ABRIDGED.valueLength && (length += name.length + valueLength) <= ABRIDGED.rowLength;
  });
  const message = reply.error.message.slice(0, ABRIDGED.messageLength);
  if (kept.length === all.length && message === reply.error.message) return reply;
  // A part of a string keeps the whole string in memory, and a clone does not.
  return structuredClone({
    ...reply,
    row: Object.fromEntries(kept),
    error: { ...reply.error, message },
    abridged: true,
  });
}
