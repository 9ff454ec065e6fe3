import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { formatExactTime, parseExactTime } from "./exact-time.ts";
import { Field } from "./fields.tsx";

interface Props {
  readonly label: string;
  /** A time in UTC, or else the text as it was typed. */
  readonly value: string;
  readonly problem: string | undefined;
  /** `continues` is true from the second keystroke on, so that a whole edit can be one step of the browser's history. */
  readonly change: (value: string, continues: boolean) => void;
}

/** A text field, so that the time that a list shows can be pasted into it. */
export function TimeField({ label, value, problem, change }: Props): VNode {
  const [typed, setTyped] = useState("");
  const isEditing = useRef(false);
  return (
    <Field label={label} mistake={problem && <small class="mistake">{problem}</small>}>
      {(ties) => (
        <input
          {...ties}
          value={valueOf(typed) === value ? typed : formatExactTime(value)}
          placeholder="YYYY-MM-DD hh:mm:ss"
          spellcheck={false}
          autocomplete="off"
          onBlur={() => (isEditing.current = false)}
          onInput={({ currentTarget: { value: text } }) => {
            setTyped(text);
            change(valueOf(text), isEditing.current);
            isEditing.current = true;
          }}
        />
      )}
    </Field>
  );
}

function valueOf(text: string): string {
  return parseExactTime(text) ?? text.trim();
}
