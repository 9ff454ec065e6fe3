import type { Change } from "../../domain/change.ts";
import type { Destination, FreshnessStore } from "../../domain/destination.ts";
import { FlowError } from "../../domain/errors.ts";
import { type ExistingRows, existingRows } from "../../domain/pipeline.ts";
import type { ChangeStateStore, StateStore } from "../../domain/state-store.ts";
import type { StructureBuilder } from "../../domain/structure.ts";
import type { RulesAtSource } from "../../domain/table-rules.ts";
import type { Shape, Tenant } from "../../domain/table.ts";
import type { UnfitPolicy } from "../../domain/unfit.ts";
import { tenantSession } from "../merge/session.ts";
import type { TenantOwnership } from "../merge/tenant-ownership.ts";
import type { FlowParts } from "../parts.ts";
import { type CommittedProgress, CopyAhead } from "../tables/copy-ahead.ts";
import { TableKeeper } from "../tables/table-keeper.ts";
import { ChangePath } from "./change-path.ts";
import { SetPath } from "./set-path.ts";
import { UnfitValues } from "./unfit-values.ts";
import type { WritePath } from "./write-path.ts";

/** A connected destination of either kind. */
export interface OpenDestination {
  readonly identity: string;
  readonly state: StateStore;
  readonly path: WritePath;
  readonly freshness?: FreshnessStore | undefined;
  readonly structure?: StructureBuilder | undefined;
  /** Set under `destination.merge`. */
  readonly tenants?: TenantOwnership | undefined;
  readonly copyAhead?: (progress: CommittedProgress) => CopyAhead | undefined;
}

export interface OpenOptions {
  readonly epoch: number;
  readonly signal: AbortSignal;
  readonly existing: ExistingRows;
  readonly unfit: UnfitPolicy | undefined;
  readonly merge?: Tenant | undefined;
  /** Used if the destination cannot keep the state itself. */
  readonly fallbackState: ChangeStateStore;
  readonly rules?: RulesAtSource | undefined;
}

export async function openDestination(
  destination: Destination,
  { epoch, signal, existing, unfit, merge, fallbackState, rules }: OpenOptions,
): Promise<OpenDestination> {
  const connected = await destination.connect(epoch, signal, rules);
  const { identity } = connected;
  const unfitValues = new UnfitValues(unfit);
  if (connected.takes === "changes")
    return { identity, state: fallbackState, path: new ChangePath(connected.writer, fallbackState, unfitValues) };
  const { transactionalDdl } = destination.capabilities;
  const tenants = merge && tenantSession(connected, transactionalDdl, merge.column);
  const session = tenants?.session ?? connected;
  const tables = await TableKeeper.open(session, transactionalDdl, existing, tenants?.owner);
  return {
    identity,
    state: session.state,
    freshness: session.freshness,
    structure: session.structure,
    tenants: tenants?.owner,
    copyAhead: (progress) => session.lanes && new CopyAhead(session.lanes, progress, tables.tableOf),
    path: new SetPath(session.writer, tables, unfitValues),
  };
}

/** Only a run passes `rules`, since other work must not depend on the source. */
export function openOwnDestination(
  parts: FlowParts,
  epoch: number,
  signal: AbortSignal,
  rules?: RulesAtSource,
): Promise<OpenDestination> {
  const existing = existingRows(parts.definition);
  const { unfit, merge } = parts.definition.destination;
  return openDestination(parts.destination, {
    epoch,
    signal,
    existing,
    unfit,
    merge,
    fallbackState: parts.store.stateStore(epoch),
    rules,
  });
}

/** Sends changes to the change topic. It gets each once, as the queue has it, before the destination commits it. */
export type Tap = (changes: readonly Change<Shape>[]) => Promise<void>;

export async function openChangeTopic(
  { changeTopic, definition }: FlowParts,
  epoch: number,
  signal: AbortSignal,
): Promise<Tap | null> {
  if (!changeTopic) return null;
  const session = await changeTopic.connect(epoch, signal);
  const unfit = new UnfitValues(definition.destination.unfit);
  if (session.takes !== "changes") throw new TypeError("the change topic must take changes");
  return async (changes) => {
    const { rejection } = (await session.writer.write(unfit.asWritten(changes), (shape) => shape)) ?? {};
    // A dead letter would not do: the destination would have the change, and the topic would silently lack it.
    if (rejection) throw new FlowError("queue.record-rejected", rejection.message, rejection.fix);
  };
}
