import type { VNode } from "preact";
import type { ExistingRows } from "../../domain/pipeline.ts";
import { REDACTED, redactUrl, restoreUrl } from "../../lib/url.ts";
import type { ReplayBody } from "../../protocol/requests.ts";
import { Choice, Field } from "../parts/fields.tsx";

/** Where a replay writes, and what it does with rows that are in its way. */
export interface ReplayForm {
  readonly url: string;
  /** The URL whose secrets `url` shows redacted. */
  readonly hidden?: string;
  readonly schema: string;
  readonly existing: ExistingRows | "";
  readonly skipRejected: boolean;
}

export const BLANK: ReplayForm = { url: "", schema: "", existing: "", skipRejected: false };

const EXISTING = { "": "Refuse to replay", keep: "Keep them", replace: "Replace them" };

/** Null if the URL has a redacted secret that belongs to another server or user. */
export function requestOf(form: ReplayForm): Pick<ReplayBody, "destination" | "skipRejected"> | null {
  const url = wholeUrl(form);
  if (url === null) return null;
  const destination = { url, schema: form.schema.trim() || undefined, existing: form.existing || undefined };
  return { destination, skipRejected: form.skipRejected };
}

/** The same request, with no secret left on the screen. */
export function withSecretsHidden(form: ReplayForm): ReplayForm {
  const hidden = wholeUrl(form);
  return hidden === null ? form : { ...form, hidden, url: redactUrl(hidden) };
}

export function ReplayFields({ form, set }: Readonly<{ form: ReplayForm; set: (form: ReplayForm) => void }>): VNode {
  const isLost = wholeUrl(form) === null;
  return (
    <div class="pair">
      <Field
        label="Destination URL"
        hint={
          form.hidden && form.url.includes(REDACTED) && "*** keeps the secret that you typed, until you leave this tab."
        }
        mistake={isLost ? <small class="mistake">Type the secret in place of ***.</small> : undefined}
      >
        {(ties) => (
          <input
            {...ties}
            required
            spellcheck={false}
            placeholder="postgres://user:password@host/scratch"
            value={form.url}
            onInput={({ currentTarget }) => set({ ...form, url: currentTarget.value })}
          />
        )}
      </Field>
      <Field label="Schema in the destination" hint="Optional. One schema for every table.">
        {(ties) => (
          <input
            {...ties}
            value={form.schema}
            onInput={({ currentTarget }) => set({ ...form, schema: currentTarget.value })}
          />
        )}
      </Field>
      <Choice
        label="If a table there holds rows"
        hint={!form.existing && "A replay that continues the last one is not refused."}
        options={EXISTING}
        value={form.existing}
        choose={(existing) => set({ ...form, existing: existing as ReplayForm["existing"] })}
      />
      <Choice
        label="If a change is rejected"
        options={{ stop: "End the replay", skip: "Skip it" }}
        value={form.skipRejected ? "skip" : "stop"}
        choose={(chosen) => set({ ...form, skipRejected: chosen === "skip" })}
      />
    </div>
  );
}

function wholeUrl({ url, hidden }: ReplayForm): string | null {
  try {
    return restoreUrl(url.trim(), hidden);
  } catch {
    // The service says what is wrong with it.
    return url.trim();
  }
}
