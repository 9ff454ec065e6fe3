import type { Destination, SetSession } from "../../domain/destination.ts";
import { FlowError } from "../../domain/errors.ts";
import type { DestinationDefinition, PipelineIdentity } from "../../domain/pipeline.ts";
import type { TableName } from "../../domain/table-name.ts";
import { overriding } from "../../lib/overriding.ts";
import { withScope } from "../../lib/signals.ts";
import { parseAddress } from "./address.ts";
import { Client } from "./client.ts";
import { ClickHouseDefiner } from "./definer.ts";
import { dropDrafts } from "./drafts.ts";
import { describeServer, inspect } from "./inspection.ts";
import { createOwnTables, Journal, removeEntries, STATE } from "./journal.ts";
import { JournalMergeRecords } from "./merge-records.ts";
import { ViewOwnership } from "./ownership.ts";
import { ClickHouseSnapshot, SnapshotGate } from "./snapshot.ts";
import { JournalStateStore } from "./state-store.ts";
import { StorageTables } from "./storage-tables.ts";
import { ClickHouseTenantRows } from "./tenant-rows.ts";
import { Transaction } from "./transaction.ts";
import { ClickHouseWriter } from "./writer.ts";

/** Each commit adds a part to every table that it writes, and the server must merge them all. */
const COMMIT_EVERY_MS = 1000;

export function createClickHouseDestination(
  pipeline: PipelineIdentity,
  { url, unfit = "reject", merge }: DestinationDefinition,
  _sameEngine?: boolean,
  sourceDatabase?: string,
): Destination {
  const address = parseAddress(url);
  const gate = new SnapshotGate();
  const withOwnTables = (work: (client: Client) => Promise<unknown>, abandoned?: AbortSignal): Promise<void> =>
    withScope(async (signal) => {
      const client = await Client.open(address, signal);
      if ((await describeServer(client)).hasOwnTables) await work(client);
    }, abandoned);

  async function connect(epoch: number, signal: AbortSignal): Promise<SetSession> {
    const client = await Client.open(address, signal);
    const { identity, refusal } = await describeServer(client);
    if (refusal) throw FlowError.of(refusal, "fatal");
    await createOwnTables(client);
    const journal = new Journal(client, pipeline, epoch);
    const transaction = new Transaction(client, journal);
    await transaction.recover();
    const tables = new StorageTables(transaction);
    const ownership = new ViewOwnership(client, journal, transaction);
    const definer = new ClickHouseDefiner(client, transaction, tables, ownership, unfit);
    const writer = new ClickHouseWriter(transaction, tables, definer, unfit);
    const state = new JournalStateStore(transaction, tables, gate);
    const session: SetSession = { takes: "sets", identity, writer, state, ownership, freshness: state };
    if (!merge) return session;
    const records = new JournalMergeRecords(transaction, tables, ownership, definer);
    const ownerOf = (table: TableName) => records.ownerOfWhole(table);
    const merging = { records, rows: new ClickHouseTenantRows(transaction, records, definer) };
    return { ...session, merging, ownership: overriding(session.ownership, { ownerOf, reserve: ownerOf }) };
  }

  return {
    capabilities: {
      takes: "sets",
      atomicWrites: true,
      transactionalDdl: false,
      unloggedColumns: "reread",
      commitEveryMs: COMMIT_EVERY_MS,
      tableName: ({ schema, name }) => ({
        schema: address.database,
        name: schema === "public" || schema === sourceDatabase ? name : `${schema}_${name}`,
      }),
    },
    inspect: async (targets, signal) => inspect(await Client.open(address, signal), pipeline, targets),
    connect,
    // This is a real insert, so that a read-only server refuses it.
    probe: () => withOwnTables((client) => client.run(`insert into ${STATE} select * from ${STATE} where false`)),
    remove: (signal) =>
      withOwnTables(async (client) => {
        await removeEntries(client, pipeline);
        await dropDrafts(client, pipeline.instance);
      }, signal),
    async snapshot(signal) {
      await gate.holdUntilAborted(signal);
      return new ClickHouseSnapshot(await Client.open(address, signal), pipeline);
    },
  };
}
