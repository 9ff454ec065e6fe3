import { stateIn } from "xstate";
import { chart } from "./setup.ts";

/** The queue's hard bound is credit on the data path; this region records when that bound holds capture back. */
export const backpressure = chart.createStateConfig({
  initial: "flowing",
  states: {
    flowing: { on: { THROTTLED: { guard: stateIn({ running: { capture: "live" } }), target: "throttled" } } },
    throttled: { on: { UNTHROTTLED: "flowing", INTERRUPTED: "flowing" } },
  },
});
