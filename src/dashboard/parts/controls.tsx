import type { ComponentChildren, VNode } from "preact";
import type { Action } from "../state/requests.ts";

/** The props of a component that wraps other elements. */
export type WithChildren<Props> = Readonly<Props & { children: ComponentChildren }>;

interface ButtonProps {
  readonly action: Action;
  readonly work: () => Promise<unknown>;
  /** The user must confirm this first. It is for work that cannot be undone. */
  readonly question?: string;
  readonly kind?: "primary" | "danger";
  readonly unavailable?: boolean;
  readonly children: ComponentChildren;
}

/** Uses `aria-disabled`, because a `disabled` button loses the keyboard's focus. */
export function Button({ action, work, question, kind, unavailable = false, children }: ButtonProps): VNode {
  const blocked = unavailable || action.busy;
  const click = (): void => {
    if (!blocked && (!question || confirm(question))) action.run(work);
  };
  return (
    <button type="button" class={kind} aria-disabled={blocked} onClick={click}>
      {children}
    </button>
  );
}

export function Form({ submit, class: kind, children }: WithChildren<{ submit: () => void; class: string }>): VNode {
  return (
    <form class={kind} autocomplete="off" onSubmit={(event) => (event.preventDefault(), submit())}>
      {children}
    </form>
  );
}

export function Grid({ columns, children }: WithChildren<{ columns: readonly string[] }>): VNode {
  return (
    <div class="scroll" tabindex={0}>
      <table>
        <thead>
          <tr>
            {columns.map((name) => (
              <th scope="col">{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
