import type { Mapping } from "../../src/domain/pipeline.ts";
import type { Contender } from "./contender.ts";
import { serve } from "./syncflow.ts";

const FIVE_TRANSFORMS: Mapping = {
  table: "public.parcels",
  columns: {
    stage: { transforms: [{ type: "uppercase" }] },
    tracking: { transforms: [{ type: "mask", keepLast: 4 }] },
    address: { transforms: [{ type: "trim" }, { type: "lowercase" }, { type: "replace", search: "road", with: "rd" }] },
  },
};

/** SyncFlow with five transforms on the parcels. Postgres works out the same values for the check. */
export const syncflowMapped: Contender = {
  name: "syncflow-mapped",
  expects: {
    parcels: `(select id, depot, weight, upper(stage), repeat('*', 32) || right(tracking::text, 4),
      replace(lower(trim(address)), 'road', 'rd'), insured, scanned_at from parcels)`,
  },
  launch: (rig, signal) => serve(rig, signal, {}, [FIVE_TRANSFORMS]),
};
