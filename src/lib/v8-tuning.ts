import { addAbortListener } from "node:events";
import { setFlagsFromString } from "node:v8";

/** The optimizer's flags were measured on Node 20. Later versions have a further compiler for code that runs now and then. */
const TUNES_OPTIMIZER = process.versions.node.startsWith("20.");
/** How much bytecode a function runs between two of V8's looks at it. The first is V8's own default. */
const [USUAL_BUDGET, EAGER_BUDGET] = [67_584, 8000];

let eagerCallers = 0;

export function tuneV8(): void {
  // V8 counts the buffers that carry rows against a limit that it sets just above our small heap. Without this flag,
  // nearly half of a copy's CPU time goes to full garbage collections that free only those buffers.
  setFlagsFromString("--heap-growing-percent=150");
  // Much code runs only once for each table or batch. With V8's usual inlining, optimizing it costs more than it saves.
  if (TUNES_OPTIMIZER) setFlagsFromString("--max-inlined-bytecode-size-cumulative=300");
}

/**
 * For steady traffic, until `signal` is aborted. Nearly all code then runs once for each batch, and V8 would take minutes
 * to optimize it. At a start or in a copy, it would compile code that runs once for each table, and slow the rows down.
 */
export function optimizeEagerly(signal: AbortSignal): void {
  if (!TUNES_OPTIMIZER) return;
  if (eagerCallers++ === 0) setFlagsFromString(`--interrupt-budget=${EAGER_BUDGET}`);
  addAbortListener(signal, () => {
    if (--eagerCallers === 0) setFlagsFromString(`--interrupt-budget=${USUAL_BUDGET}`);
  });
}
