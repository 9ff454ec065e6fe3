import type { VNode } from "preact";
import type { Job } from "./draft/jobs.ts";
import { useEditing } from "./editing.ts";
import { Section, TextField } from "./fields.tsx";

const DATABASE = "postgres://user:password@host/database";
const KEPT = "*** keeps the stored secret.";

const HINTS: Readonly<Record<Job, { id: string; from: string; to: string; example: string }>> = {
  migrate: {
    id: "shop-to-new",
    from: "The old database: postgres:// or mysql://.",
    to: "The new database. Only postgres:// gets the whole structure.",
    example: DATABASE,
  },
  report: {
    id: "shop-to-reports",
    from: "postgres://, mysql:// or kafka://.",
    to: "postgres://, mysql:// or clickhouse://.",
    example: DATABASE,
  },
  feed: {
    id: "shop-events",
    from: "postgres://, mysql:// or kafka://.",
    to: "kafka://, nats://, or a webhook's https://.",
    example: "kafka://broker:9092",
  },
};

export function Ends({ onSourceGiven }: { readonly onSourceGiven: () => void }): VNode {
  const { draft, stored } = useEditing();
  const hints = draft.job && HINTS[draft.job];
  const kept = (end: "source" | "destination") => stored && draft.definition[end].url.includes("***") && KEPT;
  return (
    <Section title="Ends" lead="Passwords are stored encrypted, and are not shown again.">
      {!stored && (
        <div class="pair">
          <TextField
            field="id"
            label="Id"
            required
            placeholder={hints?.id}
            hint="Lower-case letters, digits, - and _."
          />
        </div>
      )}
      <TextField
        field="source.url"
        label="Source URL"
        required
        placeholder={DATABASE}
        hint={hints?.from ?? kept("source")}
        onDone={onSourceGiven}
      />
      <TextField
        field="destination.url"
        label="Destination URL"
        required
        placeholder={hints?.example}
        hint={hints?.to ?? kept("destination")}
      />
    </Section>
  );
}
