import type { VNode } from "preact";
import { useId } from "preact/hooks";
import type { Transform } from "../../domain/pipeline.ts";
import { REDACTED } from "../../lib/url.ts";
import { hiderOf, type Hiding, hidingOf, HIDINGS, type Treatment } from "./draft/hiding.ts";
import { withValue } from "./draft/paths.ts";
import { overMark } from "./draft/typing.ts";
import { Labelled } from "./fields.tsx";

const LABELS: Readonly<Record<Hiding, string>> = { copy: "Copy", mask: "Mask", hash: "Hash", drop: "Drop" };

interface ChoiceProps {
  readonly label: string;
  /** Undefined while none of the four holds. */
  readonly hiding: Hiding | undefined;
  readonly isKey?: boolean;
  readonly choose: (hiding: Hiding) => void;
}

export function HidingChoice({ label, hiding, isKey = false, choose }: ChoiceProps): VNode {
  const name = useId();
  return (
    <div class="segments" role="radiogroup" aria-label={label}>
      {HIDINGS.map((each) => (
        <label data-hides={each !== "copy"}>
          <input
            type="radio"
            name={name}
            checked={each === hiding}
            disabled={isKey && (each === "mask" || each === "drop")}
            onChange={() => choose(each)}
          />
          {LABELS[each]}
        </label>
      ))}
    </div>
  );
}

interface SettingsProps {
  readonly treatment: Treatment;
  /** Names the treatment's owner in a definition, as in `rules[0]`. */
  readonly field: string;
  readonly set: (hider: Transform) => void;
}

/** A mask's `keepLast` or a hash's key. */
export function HidingSettings({ treatment, field, set }: SettingsProps): VNode | null {
  const hider = hidingOf(treatment) === "drop" ? undefined : hiderOf(treatment);
  const transforms = `${field}.transforms`;
  if (hider?.type === "mask")
    return (
      <Labelled field={transforms} label="Last characters to show">
        {(ties) => (
          <input
            {...ties}
            inputmode="numeric"
            placeholder="0"
            value={hider.keepLast ?? ""}
            onInput={({ currentTarget }) => {
              const digits = currentTarget.value.replace(/\D/g, "").slice(0, 9);
              set(withValue(hider, ["keepLast"], digits ? Number(digits) : undefined));
            }}
          />
        )}
      </Labelled>
    );
  if (hider?.type !== "hash") return null;
  const hint =
    hider.key === REDACTED
      ? "The key is stored. Type another to replace it."
      : "Keep a copy, since it is hidden once it is saved. Columns join only under the same key.";
  return (
    <Labelled field={transforms} label="Hash key" hint={hint}>
      {(ties) => (
        <input
          {...ties}
          spellcheck={false}
          value={hider.key}
          onInput={({ currentTarget }) => set({ ...hider, key: overMark(hider.key, currentTarget.value) })}
        />
      )}
    </Labelled>
  );
}
