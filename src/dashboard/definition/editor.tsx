import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Actions } from "./actions.tsx";
import { type Stored, withText } from "./draft/draft.ts";
import { EditingContext, useEditing } from "./editing.ts";
import { Ends } from "./ends.tsx";
import { Section } from "./fields.tsx";
import { JobChoice } from "./job-choice.tsx";
import { useListing } from "./listing.ts";
import { Options } from "./options.tsx";
import { Review } from "./review.tsx";
import { Rules } from "./rules.tsx";
import { useSession } from "./session.ts";
import { Tables } from "./tables.tsx";

export function NewPipeline(): VNode {
  return (
    <>
      <h1>New pipeline</h1>
      <Editor />
    </>
  );
}

/** Without `loaded`, it makes a new pipeline. It follows later edits by itself, so `loaded` counts only at first. */
export function Editor({ loaded }: { readonly loaded?: Stored }): VNode {
  const session = useSession(loaded);
  const { draft, stored, outcome, working } = session;
  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    const find = (selector: string) => form.current?.querySelector<HTMLElement>(selector);
    if (outcome) (find("[aria-invalid=true], .mistake") ?? find(".review"))?.focus();
  }, [outcome]);
  const hasBegun = stored !== undefined || draft.job !== undefined;
  return (
    <EditingContext.Provider value={session}>
      <form
        ref={form}
        class="editor"
        autocomplete="off"
        onSubmit={(event) => (event.preventDefault(), session.check())}
      >
        <fieldset disabled={working === "saving"}>
          {!stored && draft.text === undefined && <JobChoice />}
          {hasBegun && (draft.text === undefined ? <Controls /> : <AsText />)}
        </fieldset>
        <Review session={session} />
        {hasBegun && <Actions session={session} />}
      </form>
    </EditingContext.Provider>
  );
}

function Controls(): VNode {
  const editing = useEditing();
  const listed = useListing(editing);
  return (
    <>
      <Ends onSourceGiven={listed.load} />
      <Tables listed={listed} />
      <Rules listing={listed.listing} />
      <Options />
    </>
  );
}

function AsText(): VNode {
  const { draft, change, issues } = useEditing();
  return (
    <Section title="As text" lead="The whole definition, in JSON. *** keeps a stored secret.">
      <textarea
        class="whole"
        aria-label="Definition"
        aria-invalid={draft.unreadable !== undefined || issues.length > 0}
        aria-describedby="unreadable"
        spellcheck={false}
        value={draft.text}
        onInput={({ currentTarget: { value } }) => change((now) => withText(now, value))}
      />
      <small id="unreadable" class="bad" role="status">
        {draft.unreadable}
      </small>
    </Section>
  );
}
