import { pgcopydb, pgDump, pgloader, subscription, syncflowFull } from "../contenders/movers.ts";
import { movingMariadb, wholeMariadb } from "../contenders/moving-mariadb.ts";
import { wholeDatabase } from "../workloads/whole-database.ts";
import { atLeast, pairs, type Part } from "./part.ts";

/** The last is the least rate beside that peer. pg_dump follows no changes, so it has less to do. */
const RACES = [
  [wholeDatabase, pgcopydb, "pgcopydb", 1],
  [wholeDatabase, subscription, "native", 1],
  [wholeDatabase, pgDump, "pg_dump -j2", 0.9],
  [wholeMariadb, pgloader, "pgloader", 1],
] as const;

export const migration: Part = {
  name: "migration",
  entries: [
    ...pairs([wholeDatabase], syncflowFull, pgcopydb, subscription, pgDump),
    ...[syncflowFull, pgloader].map((mover) => ({ workload: wholeMariadb, contender: movingMariadb(mover) })),
  ],
  judge: (figures) =>
    RACES.map(([workload, peer, label, least]) =>
      atLeast(`${workload.name}: rate beside ${label}`, figures.speed(workload, syncflowFull, peer), least),
    ),
};
