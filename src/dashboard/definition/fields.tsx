import type { ComponentChildren, VNode } from "preact";
import { useId, useState } from "preact/hooks";
import type { WithChildren } from "../parts/controls.tsx";
import { Field, Select, type Ties } from "../parts/fields.tsx";
import { issuesAt } from "./draft/outcome.ts";
import { valueAt, withValue } from "./draft/paths.ts";
import { type Notation, overMark } from "./draft/typing.ts";
import { useEditing } from "./editing.ts";

/** `field` is the field's name in a definition, as in `destination.merge.column`. */
interface Labels {
  readonly field: string;
  readonly label: string;
  readonly hint?: ComponentChildren;
}

export function Section({ title, lead, children }: WithChildren<{ title: string; lead?: string }>): VNode {
  const id = useId();
  return (
    <section class="card part" aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        {lead && <p class="quiet">{lead}</p>}
      </header>
      <div class="form">{children}</div>
    </section>
  );
}

export function Labelled({ field, label, hint, children }: Labels & { children: (ties: Ties) => VNode }): VNode {
  const mistake = issuesAt(useEditing().issues, field).length > 0 ? <Mistakes field={field} /> : undefined;
  return <Field {...{ label, hint, mistake }}>{children}</Field>;
}

/** With `only`, those of the fields within it are left to their own controls. */
export function Mistakes({ field, only = false }: Readonly<{ field: string; only?: boolean }>): VNode[] {
  const issues = issuesAt(useEditing().issues, field).filter((issue) => !only || issue.field === field);
  return issues.map(({ message, fix }) => (
    <small class="mistake" tabindex={-1}>
      {message.replace(/^./, (letter) => letter.toUpperCase()).replace(/\.?$/, ".")} {fix}
    </small>
  ));
}

export function useField<Value>(field: string): [Value | undefined, (value: Value | undefined) => void] {
  const { draft, edit } = useEditing();
  const path = field.split(".");
  return [
    valueAt(draft.definition, path) as Value | undefined,
    (value) => edit((definition) => withValue(definition, path, value)),
  ];
}

interface TextProps extends Labels {
  readonly placeholder?: string;
  /** The field stays in the definition when it is emptied. */
  readonly required?: boolean;
  readonly onDone?: () => void;
}

export function TextField({ placeholder, required, onDone, ...labels }: TextProps): VNode {
  const [value = "", set] = useField<string>(labels.field);
  return (
    <Labelled {...labels}>
      {(ties) => (
        <input
          {...ties}
          {...{ value, placeholder }}
          aria-required={required}
          spellcheck={false}
          autocapitalize="off"
          onInput={({ currentTarget }) => set(overMark(value, currentTarget.value) || (required ? "" : undefined))}
          onChange={onDone}
        />
      )}
    </Labelled>
  );
}

interface ChoiceProps extends Labels {
  readonly options: Readonly<Record<string, string>>;
  /** What holds while the field is left out. The default is the first option. */
  readonly fallback?: string;
}

export function ChoiceField({ options, fallback = Object.keys(options)[0]!, ...labels }: ChoiceProps): VNode {
  const [value = fallback, set] = useField<string>(labels.field);
  const wasWritten = valueAt(useEditing().stored?.definition, labels.field.split(".")) === fallback;
  const choose = (chosen: string): void => set(chosen === fallback && !wasWritten ? undefined : chosen);
  return <Labelled {...labels}>{(ties) => <Select {...{ ties, options, value, choose }} />}</Labelled>;
}

interface LinesProps<Value> extends Labels {
  readonly notation: Notation<Value>;
  readonly placeholder?: string;
}

export function LinesField<Value>(props: LinesProps<Value>): VNode {
  const [value, set] = useField<Value>(props.field);
  return <Lines {...props} value={value} set={set} />;
}

/** The text is kept as typed, with its spaces and empty lines, only for as long as it means the draft's value. */
export function Lines<Value>(
  props: LinesProps<Value> & { value: Value | undefined; set: (value: Value | undefined) => void },
): VNode {
  const { notation, placeholder, value, set, ...labels } = props;
  const [typed, setTyped] = useState("");
  const text = notation.write(notation.read(typed)) === notation.write(value) ? typed : notation.write(value);
  return (
    <Labelled {...labels}>
      {(ties) => (
        <textarea
          {...ties}
          value={text}
          placeholder={placeholder}
          rows={Math.min(8, text.split("\n").length)}
          spellcheck={false}
          autocapitalize="off"
          onInput={({ currentTarget }) => {
            setTyped(currentTarget.value);
            set(notation.read(currentTarget.value));
          }}
        />
      )}
    </Labelled>
  );
}
