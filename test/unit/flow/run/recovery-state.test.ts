import { expect, test } from "vitest";
import { FlowError } from "../../../../src/domain/errors.ts";
import { RecoveryState } from "../../../../src/flow/run/recovery-state.ts";
import { InterruptedRead } from "../../../../src/flow/tables/interrupted-read.ts";
import { TableFault } from "../../../../src/flow/tables/table-fault.ts";

const BATCH_SIZE = 100;
const failure = (code) => new FlowError(code, "the cause", "The fix.");
const REJECTION = failure("destination.record-too-large");

test("after a rejected commit, two batches' worth of transactions are committed one by one", () => {
  const recovery = new RecoveryState(BATCH_SIZE);
  expect(recovery.commitsOneByOne(0)).toBe(false);
  const error = recovery.commitRejected(REJECTION, 1000);
  expect(error.code).toBe("pipeline.commit-rejected");
  expect(error.kind).not.toBe("fatal");
  expect([1000, 1199, 1200].map((count) => recovery.commitsOneByOne(count))).toEqual([true, true, false]);
});

test("a transaction that is rejected alone is fatal, and the next start uses batches again", () => {
  const recovery = new RecoveryState(BATCH_SIZE);
  recovery.commitRejected(REJECTION, 1000);
  expect(recovery.commitRejected(REJECTION, 1050)).toMatchObject({
    code: "destination.commit-rejected",
    kind: "fatal",
    message: expect.stringContaining("the cause"),
  });
  expect(recovery.commitsOneByOne(1050)).toBe(false);
});

test("a later batch that is rejected gets its own try one by one", () => {
  const recovery = new RecoveryState(BATCH_SIZE);
  recovery.commitRejected(REJECTION, 1000);
  expect(recovery.commitRejected(REJECTION, 1200).code).toBe("pipeline.commit-rejected");
  expect(recovery.commitsOneByOne(1399)).toBe(true);
});

test("a fatal error of the source marks its log as unreadable, until a run connects", () => {
  const recovery = new RecoveryState(BATCH_SIZE);
  recovery.connectedRunFailed(failure("source.undecodable"));
  expect(recovery.logUnreadable).toBe(true);
  recovery.runConnected();
  expect(recovery.logUnreadable).toBe(false);
});

test.each(["source.connection-limit", "destination.commit-rejected"])("%s does not mark the log", (code) => {
  const recovery = new RecoveryState(BATCH_SIZE);
  recovery.connectedRunFailed(failure(code));
  expect(recovery.logUnreadable).toBe(false);
});

const ITEMS = { id: "7", table: "public.items" };
const ofItems = (code) => new TableFault(failure(code), ITEMS);
const runAt = (now, more = {}) => ({
  eventCount: 10,
  startedAt: now - 100,
  now,
  writesTables: true,
  maySuspend: () => true,
  ...more,
});

test("a batch that fails is written again table by table, and the table at fault is then suspended", () => {
  const recovery = new RecoveryState(BATCH_SIZE);
  expect(recovery.runFailed(failure("destination.schema-mismatch"), runAt(0)).code).toBe("pipeline.restarting");
  expect([10, 210].map((count) => recovery.worksByTable(count))).toEqual([true, false]);
  expect(recovery.runFailed(ofItems("destination.schema-mismatch"), runAt(1)).code).toBe("pipeline.restarting");
  expect(recovery.tableFaults.pendingCause(ITEMS).cause.code).toBe("destination.schema-mismatch");
  // The suspension has not helped, so another would not either.
  expect(recovery.runFailed(ofItems("destination.schema-mismatch"), runAt(2)).kind).toBe("fatal");
});

test("a table's error that might pass suspends it only at the third time", () => {
  const recovery = new RecoveryState(BATCH_SIZE);
  const codes = [0, 1, 2].map((now) => recovery.runFailed(ofItems("destination.privilege"), runAt(now)).code);
  expect(codes).toEqual(["destination.privilege", "destination.privilege", "pipeline.restarting"]);
});

test("a table that may not be suspended fails the pipeline, which names it", () => {
  const run = runAt(0, { maySuspend: () => false });
  expect(new RecoveryState(BATCH_SIZE).runFailed(ofItems("destination.schema-change"), run)).toMatchObject({
    code: "destination.schema-change",
    kind: "fatal",
    message: "public.items: the cause",
    fix: "The fix. Then start the pipeline.",
  });
});

test.each([
  ["source.server-error", "fatal"],
  ["pipeline.unexpected", "fatal"],
  ["source.unavailable", "outage"],
  ["destination.disk-full", "outage"],
])("%s that keeps coming back ends as %s", (code, kind) => {
  const recovery = new RecoveryState(BATCH_SIZE);
  const kinds = [0, 100, 200, 300, 400, 20_000].map((now) => recovery.runFailed(failure(code), runAt(now)).kind);
  expect(kinds).toEqual([...Array(5).fill("outage"), kind]);
});

test("an unlisted error does not add up while changes are delivered in between", () => {
  const recovery = new RecoveryState(BATCH_SIZE);
  for (let minute = 1; minute < 10; minute++) {
    const run = runAt(minute * 60_000, { eventCount: minute, startedAt: (minute - 1) * 60_000 });
    expect(recovery.runFailed(failure("source.server-error"), run).kind).toBe("outage");
  }
});

test("tries of a table back off, the more so if they take long", () => {
  const history = new RecoveryState(BATCH_SIZE).tableFaults;
  const pauseAfter = (now) => [2000, 4000, 15_000, 300_000].find((ms) => history.isDue(ITEMS, now + ms));
  const cause = { cause: failure("destination.server-error").problem };
  history.failed(ITEMS, cause, 0);
  expect(pauseAfter(0)).toBe(2000);
  history.resumed(ITEMS, 2000);
  history.failed(ITEMS, cause, 2100);
  expect(pauseAfter(2100)).toBe(4000);
  for (let checks = 0; checks < 9; checks++) history.checkFailed(ITEMS, 10, 10_000);
  expect(pauseAfter(10_000)).toBe(15_000);
  history.resumed(ITEMS, 40_000);
  history.failed(ITEMS, cause, 100_000);
  expect(pauseAfter(100_000)).toBe(300_000);
});

test.each([
  ["suspend their table if they come at one part", () => "a", true, { code: "pipeline.restarting" }],
  ["fail a pipeline that cannot suspend it", () => "a", false, { code: "source.copy-gave-way", kind: "fatal" }],
  ["stay outages while the copy gets further", String, true, { code: "source.copy-gave-way", kind: "outage" }],
])("interruptions of a copy %s", (_, cursorOf, suspends, fifth) => {
  const recovery = new RecoveryState(BATCH_SIZE);
  const errors = [1, 2, 3, 4, 5].map((nth) => {
    const place = { id: "1", table: "public.log", cursor: cursorOf(nth) };
    // Each run is long, and delivers the changes of other tables.
    const run = { eventCount: nth, startedAt: (nth - 1) * 60_000, now: nth * 60_000, writesTables: true };
    const read = new InterruptedRead(failure("source.copy-gave-way"), place);
    return recovery.runFailed(read, { ...run, maySuspend: () => suspends });
  });
  expect(errors.slice(0, 4).map(({ kind }) => kind)).toEqual(Array(4).fill("outage"));
  expect(errors[4]).toMatchObject(fifth);
});
