import type { Mapping } from "../../domain/pipeline.ts";
import { counted } from "../../lib/counts.ts";
import { type Hiding, hidingOf, otherTransforms, type Treatment } from "./draft/hiding.ts";

const DONE: Readonly<Record<Hiding, string | undefined>> = {
  copy: undefined,
  mask: "masked",
  hash: "hashed",
  drop: "dropped",
};

/** As in `email masked`. Undefined for a column that is copied as it is. */
export function describeColumn(name: string, treatment: Treatment): string | undefined {
  const done = DONE[hidingOf(treatment) ?? "copy"] ?? (otherTransforms(treatment).length > 0 ? "changed" : undefined);
  return done && `${name} ${done}`;
}

/** What a mapping does to its table as a whole. */
export function describeTable({ to, mode, where, ignore, unlisted }: Mapping): string[] {
  return [
    to && `to ${to}`,
    mode !== "mirror" && mode,
    where?.length && `filtered by ${counted(where.length, "condition")}`,
    ignore?.length && `ignores ${String(ignore)}`,
    unlisted === "drop" && "drops later columns",
    unlisted === "fail" && "refuses later columns",
  ].filter((text) => typeof text === "string");
}

export function describeMapping(mapping: Mapping): string[] {
  const columns = Object.entries(mapping.columns ?? {}).flatMap(([name, entry]) => describeColumn(name, entry) ?? []);
  return [...describeTable(mapping), ...columns];
}
