import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { counted } from "../../lib/counts.ts";
import type { CutoverReply } from "../../protocol/status.ts";
import { Button } from "../parts/controls.tsx";
import { Failed, Findings, Success } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useAction } from "../state/requests.ts";

export function Cutover({ id }: { readonly id: string }): VNode {
  const action = useAction();
  const [reply, setReply] = useState<CutoverReply>();
  return (
    <section class="card">
      <div class="bar">
        <Button
          action={action}
          work={() => client.cutover(id).then(setReply)}
          question="Catch up, set the destination's sequences and stop? Writes to the source must have ended."
        >
          Cut over
        </Button>
      </div>
      <Failed failure={action.failure} />
      {reply && (
        <Success>
          Cut over, with {counted(reply.sequences.length, "sequence")}, {reply.sequencesSet} of them set. The pipeline
          is stopped.
        </Success>
      )}
      <Findings findings={reply?.warnings ?? []} />
    </section>
  );
}
