import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";
import type { WithChildren } from "./controls.tsx";

/** Ties a control to its label, its hint and its errors. */
export interface Ties {
  readonly id: string;
  readonly "aria-invalid": boolean;
  readonly "aria-describedby": string;
}

interface FieldProps {
  readonly label: string;
  readonly hint?: ComponentChildren;
  /** What is wrong with the value. It takes the hint's place. */
  readonly mistake?: ComponentChildren;
  readonly children: (ties: Ties) => VNode;
}

export function Field({ label, hint, mistake, children }: FieldProps): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, "aria-invalid": !!mistake, "aria-describedby": `${id}-notes` })}
      <div id={`${id}-notes`}>{mistake ?? (hint && <small>{hint}</small>)}</div>
    </div>
  );
}

interface SelectProps {
  /** The key is an option's value. */
  readonly options: Readonly<Record<string, string>>;
  readonly value: string;
  readonly choose: (value: string) => void;
}

/** A value that is not among the options is shown all the same. */
export function Select({ ties, options, value, choose }: SelectProps & { readonly ties: Ties }): VNode {
  const all = Object.hasOwn(options, value) ? options : { ...options, [value]: value };
  return (
    <select {...ties} value={value} onChange={({ currentTarget }) => choose(currentTarget.value)}>
      {Object.entries(all).map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Choice({ label, hint, ...select }: SelectProps & Pick<FieldProps, "label" | "hint">): VNode {
  return <Field {...{ label, hint }}>{(ties) => <Select ties={ties} {...select} />}</Field>;
}

type TickProps = WithChildren<{ checked: boolean; set: (checked: boolean) => void; disabled?: boolean }>;

export function Tick({ checked, set, disabled, children }: TickProps): VNode {
  return (
    <label class="tick">
      <input type="checkbox" {...{ checked, disabled }} onChange={({ currentTarget }) => set(currentTarget.checked)} />
      <span>{children}</span>
    </label>
  );
}
