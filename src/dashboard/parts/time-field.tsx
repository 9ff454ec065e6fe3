import type { VNode } from "preact";
import { useId, useRef, useState } from "preact/hooks";
import { formatExactTime, parseExactTime } from "./exact-time.ts";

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
  const id = useId();
  const [typed, setTyped] = useState("");
  const isEditing = useRef(false);
  return (
    <div class="field time-field">
      <label for={id}>{label}</label>
      <input
        id={id}
        value={valueOf(typed) === value ? typed : formatExactTime(value)}
        placeholder="YYYY-MM-DD hh:mm:ss"
        spellcheck={false}
        autocomplete="off"
        aria-invalid={problem !== undefined}
        aria-describedby={problem && `${id}-problem`}
        onBlur={() => (isEditing.current = false)}
        onInput={({ currentTarget: { value: text } }) => {
          setTyped(text);
          change(valueOf(text), isEditing.current);
          isEditing.current = true;
        }}
      />
      {problem && (
        <small id={`${id}-problem`} class="bad">
          {problem}
        </small>
      )}
    </div>
  );
}

function valueOf(text: string): string {
  return parseExactTime(text) ?? text.trim();
}
