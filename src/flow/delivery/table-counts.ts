/** So many counts keep the checkpoint under the 2 KB at which Postgres would compress it. */
const MAX_CARRIED = 64;

export interface CountsToStore {
  /** For the checkpoint. */
  readonly carried: Readonly<Record<string, number>> | undefined;
  /** For the tables' own rows. */
  readonly written: ReadonlyMap<string, number>;
}

/**
 * Where a commit stores the totals of events, by table id, that the tables' own rows lack. The checkpoint is written
 * anyway, so it carries them until they are too many. It carries none past a change of states, which may remove a table.
 */
export function placeCounts(totals: ReadonlyMap<string, number>, changesStates: boolean): CountsToStore {
  if (changesStates || totals.size === 0 || totals.size > MAX_CARRIED) return { carried: undefined, written: totals };
  return { carried: Object.fromEntries(totals), written: new Map() };
}
