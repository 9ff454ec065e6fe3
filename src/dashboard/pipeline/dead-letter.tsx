import type { ComponentChildren, VNode } from "preact";
import { counted } from "../../lib/counts.ts";
import type { DeadLetterReply } from "../../protocol/dead-letters.ts";
import { Badge } from "../parts/badges.tsx";
import { formatTime } from "../parts/format.ts";
import { Notice } from "../parts/notices.tsx";
import { RowValues } from "../parts/row-values.tsx";

interface Props {
  readonly id: string;
  readonly deadLetter: DeadLetterReply;
  /** The buttons of a pending dead letter. */
  readonly children: ComponentChildren;
}

export function DeadLetter({ id, deadLetter, children }: Props): VNode {
  const { table, operation, status, createdAt, attempts, replayCount, row, abridged, error } = deadLetter;
  const address = deadLetterAddress(id, deadLetter.id);
  return (
    <article class="entry" aria-label={`Dead letter ${deadLetter.id}`}>
      <div class="bar">
        <a href={address}>
          <b>#{deadLetter.id}</b>
        </a>
        <code>{table}</code>
        <Badge word={operation} />
        <Badge word={status} />
        <span class="quiet">
          {formatTime(createdAt)} · {counted(attempts, "attempt")} · {counted(replayCount, "replay")}
        </span>
        {status === "pending" && <div class="bar last">{children}</div>}
      </div>
      <RowValues row={row} />
      {abridged && (
        <p class="quiet">
          Large values are left out. <a href={address}>Show them</a>
        </p>
      )}
      {status === "pending" ? (
        <Notice problem={error} level="warning" />
      ) : (
        <p class="quiet">
          {status === "superseded" && "A later change has taken its place. "}It was rejected with: {error.message}
        </p>
      )}
    </article>
  );
}

export function deadLetterAddress(id: string, letter: number): string {
  return `/pipelines/${id}/dead-letters?letter=${letter}`;
}
