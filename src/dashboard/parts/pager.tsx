import type { VNode } from "preact";

/** The key is a button's label. The value turns to its page, or is false if there is none. */
type Turns = Readonly<Record<string, (() => void) | false | undefined>>;

/** A button without a page stays, so that the keyboard's focus is not lost at the end of a list. */
export function Pager({ turns }: { readonly turns: Turns }): VNode {
  return (
    <div class="bar pager" role="group" aria-label="Pages">
      {Object.entries(turns).map(([label, turn]) => (
        <button type="button" aria-disabled={!turn} onClick={() => turn && turn()}>
          {label}
        </button>
      ))}
    </div>
  );
}
