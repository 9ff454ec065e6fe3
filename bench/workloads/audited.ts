import { firstCopy } from "./first-copy.ts";
import type { Workload } from "./workload.ts";

/** Ten million rows that are equal at both ends. Its contender copies them first, and then times an audit. */
export const audited: Workload = {
  ...firstCopy,
  name: "audit-10m",
  rounds: 1,
  prepare: (source, copies, scale) => firstCopy.prepare(source, copies, 5 * scale),
};
