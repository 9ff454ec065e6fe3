import { setTimeout as sleep } from "node:timers/promises";
import { cleanUp } from "../support/cleanup.ts";
import { seededRandom, type Random } from "./random.ts";
import type { Endpoint, Session } from "./scene.ts";

const SIZES = { branches: 2, tellers: 10, accounts: 3000 };
const TABLES = [...Object.keys(SIZES), "history"];
/** More than the queue holds, so that the transaction spans frames and batches. */
const PAYROLL_ROWS = 1500;
export const QUEUE_CAPACITY = 1000;

/** pgbench's tables. `history` has no key, so a change delivered twice shows there as an extra row. */
export async function createBank(source: Endpoint) {
  await withSession(source, async ({ sql }) => {
    for (const [table, size] of Object.entries(SIZES)) {
      const rows = Array.from({ length: size }, (_, index) => `(${index + 1}, 0, null)`);
      await sql(`create table ${table} (id int primary key, balance int not null, note text);
        insert into ${table} values ${rows.join()}`);
    }
    await sql("create table history (account int, delta int, events int)");
    if (source.prepare) await sql(source.prepare);
    await sql(`update accounts set note = repeat('a long note ', 250) where id <= 100`);
  });
}

/** Every transaction adds the same sum to each table, and notes in `history` how many changes it makes. */
function transaction(random: Random): string {
  const kind = random.below(100);
  const rows = kind === 0 ? PAYROLL_ROWS : 1;
  const account = 1 + random.below(kind > 80 ? 100 : SIZES.accounts - rows);
  const delta = (1 + random.below(50)) * (random.below(2) ? 1 : -1);
  const add = (table: string, amount: number, where: string) =>
    `update ${table} set balance = balance + ${amount} where ${where}`;
  const moves = (kind > 90 ? [account, -account] : []).map((id) => `update accounts set id = -id where id = ${id}`);
  return [
    "begin",
    add("accounts", delta, `id between ${account} and ${account + rows - 1}`),
    ...moves,
    add("tellers", delta * rows, `id = ${1 + random.below(SIZES.tellers)}`),
    add("branches", delta * rows, `id = ${1 + random.below(SIZES.branches)}`),
    `insert into history values (${account}, ${delta * rows}, ${rows + moves.length + 3})`,
    kind === 1 ? "rollback" : "commit",
  ].join("; ");
}

/** Two clients write until the returned function is called. */
export function startTraffic(source: Endpoint, seed: string) {
  const clients = ["a", "b"].map((name) => {
    const random = seededRandom(`${seed}/${name}`);
    return repeat(source, 25, ({ sql }) => sql(transaction(random)));
  });
  return () => Promise.all(clients.map((stop) => stop()));
}

/** Reads the destination as an application would. If the tables' sums differ, it has seen part of a transaction. */
export function startReader(destination: Endpoint) {
  const sums = TABLES.map(
    (table) => `(select coalesce(sum(${table === "history" ? "delta" : "balance"}), 0) from ${table}) as ${table}`,
  );
  const seen = { reads: 0, arrived: 0, torn: [] as unknown[] };
  const stop = repeat(destination, 100, async ({ sql }) => {
    const [{ arrived, ...totals }] = await sql(`select (select count(*) from history) as arrived, ${sums.join()}`);
    if (!destination.splitsTransactions && new Set(Object.values(totals).map(Number)).size > 1) seen.torn.push(totals);
    seen.reads++;
    seen.arrived = Number(arrived);
  });
  return { seen, stop };
}

/** Compares every row, as many times as it occurs. */
export async function compareRows(source: Endpoint, destination: Endpoint) {
  const found = { rows: 0, missing: 0, extra: 0, duplicates: 0, events: 0 };
  for (const table of TABLES) {
    const [wanted, held] = await Promise.all([countRows(source, table), countRows(destination, table)]);
    for (const row of new Set([...wanted.keys(), ...held.keys()])) {
      const [due, there] = [wanted.get(row) ?? 0, held.get(row) ?? 0];
      found.rows += due;
      if (there < due) found.missing += due - there;
      else found[due > 0 ? "duplicates" : "extra"] += there - due;
    }
  }
  const [{ events }] = await withSession(source, ({ sql }) => sql("select sum(events) as events from history"));
  found.events = Object.values(SIZES).reduce((sum, size) => sum + size, Number(events));
  return found;
}

async function countRows(end: Endpoint, table: string) {
  const counts = new Map<string, number>();
  for (const row of await withSession(end, ({ sql }) => sql(`select * from ${table}`))) {
    const text = JSON.stringify(Object.values(row).map((value) => (value === null ? null : `${value as string}`)));
    counts.set(text, (counts.get(text) ?? 0) + 1);
  }
  return counts;
}

export async function withSession<Result>(end: Endpoint, work: (session: Session) => Promise<Result>) {
  const session = await end.connect();
  return work(session).finally(() => session.close().catch(() => {}));
}

/** Connects again after any error, since the server is killed now and then. */
function repeat(end: Endpoint, pauseMs: number, step: (session: Session) => Promise<unknown>) {
  const loop = { stopped: false };
  const done = (async () => {
    while (!loop.stopped) {
      await withSession(end, async (session) => {
        while (!loop.stopped) await step(session).then(() => sleep(pauseMs));
      }).catch(() => sleep(100));
    }
  })();
  const stop = () => ((loop.stopped = true), done);
  cleanUp(stop);
  return stop;
}
