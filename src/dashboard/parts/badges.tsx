import type { VNode } from "preact";
import type { StatusReply } from "../../protocol/status.ts";
import { useIsLive } from "../state/store.ts";
import { type Label, pipelineLabels } from "../status/health.ts";

/** Without a tone, the style sheet picks the colour from the word. */
export function Badge({ word, tone }: Readonly<{ word: string; tone?: Label["tone"] }>): VNode {
  return (
    <span class={tone ? `badge ${tone}` : "badge"} data-word={tone ? undefined : word}>
      {word}
    </span>
  );
}

export function Badges({ labels }: { readonly labels: readonly Label[] }): VNode {
  return (
    <span class="badges">
      {labels.map((label) => (
        <Badge {...label} />
      ))}
    </span>
  );
}

export function StatusBadges({ status }: { readonly status: StatusReply }): VNode {
  return <Badges labels={pipelineLabels(status, useIsLive())} />;
}
