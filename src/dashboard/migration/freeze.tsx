import type { VNode } from "preact";
import type { StatusReply } from "../../protocol/status.ts";
import { Button } from "../parts/controls.tsx";
import { Failed } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useAction } from "../state/requests.ts";

const QUESTION =
  "Let the old database take writes again? After a cutover, what is written there does not reach the new one.";

export function Freeze({ status }: { readonly status: StatusReply }): VNode {
  const action = useAction();
  return (
    <section class="card" aria-label="Freeze">
      <div class="bar">
        <h2>The source is frozen</h2>
        <span class="last">
          <Button action={action} question={QUESTION} work={() => client.unfreeze(status.pipelineId)}>
            Lift the freeze
          </Button>
        </span>
      </div>
      <p>It refuses the application's writes until you lift the freeze, even after this pipeline is deleted.</p>
      <Failed failure={action.failure} />
    </section>
  );
}
