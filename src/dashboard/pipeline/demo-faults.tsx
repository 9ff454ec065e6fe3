import type { VNode } from "preact";
import type { DemoAction, DemoState } from "../../protocol/demo.ts";
import { Button } from "../parts/controls.tsx";
import { Failed } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useAction } from "../state/requests.ts";

export function DemoFaults({ demo, deadLetters }: { readonly demo: DemoState; readonly deadLetters: number }): VNode {
  const action = useAction([demo.down, demo.slow]);
  const button = (name: DemoAction, label: string, unavailable = demo.down): VNode => (
    <Button action={action} unavailable={unavailable} work={() => client.demo(name)}>
      {label}
    </Button>
  );
  return (
    <>
      <section class="bar demo" aria-label="Demo">
        <b>Break it</b>
        {demo.down
          ? button("bring-back", "Bring the destination back", false)
          : button("take-down", "Take the destination down")}
        {demo.slow ? button("speed-up", "End the slowdown") : button("slow-down", "Slow it down")}
        {button("send-bad-row", "Send a bad row")}
        {deadLetters > 0 && button("drop-constraint", "Drop the constraint")}
        <span class="quiet">{hint(demo, deadLetters)}</span>
      </section>
      <Failed failure={action.failure} />
    </>
  );
}

function hint({ down, slow }: DemoState, deadLetters: number): string {
  if (down) return "The breaker opens, and probes until it is back.";
  if (slow) return "The queue fills, and capture is throttled.";
  return deadLetters > 0
    ? "Drop the constraint, then replay the dead letter."
    : "These faults are real; no row is lost.";
}
