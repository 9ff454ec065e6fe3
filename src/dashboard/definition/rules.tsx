import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { PipelineDefinition, Rule } from "../../domain/pipeline.ts";
import type { SourceListing } from "../../domain/source-listing.ts";
import { counted } from "../../lib/counts.ts";
import { shortList } from "../parts/format.ts";
import { fateOf, hashKeyFor, hidingOf, otherTransforms, withHider, withHiding } from "./draft/hiding.ts";
import { isSame, unlessEmpty, withValue } from "./draft/paths.ts";
import { canonical, selectionOf } from "./draft/selection.ts";
import { NAME_LINES } from "./draft/typing.ts";
import { useEditing } from "./editing.ts";
import { Lines, Mistakes, Section } from "./fields.tsx";
import { HidingChoice, HidingSettings } from "./hiding.tsx";

export function Rules({ listing }: { readonly listing: SourceListing | undefined }): VNode {
  const { draft, edit } = useEditing();
  const { definition } = draft;
  const { rules = [], mappings, source } = definition;
  const matches = useMemo(
    () => (listing?.kind === "tables" ? columnsByRule(definition, listing) : undefined),
    [definition.rules, mappings, source, listing],
  );
  const adder = useRef<HTMLButtonElement>(null);
  const setRules = (edited: readonly Rule[]): void => edit((now) => withValue(now, ["rules"], unlessEmpty(edited)));
  return (
    <Section
      title="Rules"
      lead="Hide columns by name, in later tables and columns too. The first rule that matches applies."
    >
      {rules.map((rule, index) => (
        <RuleRow
          key={index}
          {...{ rule, index }}
          matched={matches?.[index]}
          set={(edited) => setRules(rules.with(index, edited))}
          remove={() => (setRules(rules.toSpliced(index, 1)), adder.current?.focus())}
          raise={() => setRules(rules.toSpliced(index - 1, 2, rule, rules[index - 1]!))}
        />
      ))}
      <button
        ref={adder}
        type="button"
        onClick={() => setRules([...rules, { columns: [], transforms: [{ type: "mask" }] }])}
      >
        Add a rule
      </button>
    </Section>
  );
}

interface RowProps {
  readonly rule: Rule;
  readonly index: number;
  /** Undefined while the source's columns are not known. */
  readonly matched: readonly string[] | undefined;
  readonly set: (rule: Rule) => void;
  readonly remove: () => void;
  readonly raise: () => void;
}

function RuleRow({ rule, index, matched, set, remove, raise }: RowProps): VNode {
  const { draft, stored } = useEditing();
  const [field, name] = [`rules[${index}]`, `rule ${index + 1}`];
  const storedRule = stored?.definition.rules?.find((each) =>
    isSame([each.tables, each.columns], [rule.tables, rule.columns]),
  );
  const others = otherTransforms(rule);
  const row = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (rule.columns.length === 0) row.current?.querySelector("textarea")?.focus();
  }, []);
  return (
    <div ref={row} class="rule" role="group" aria-label={`Rule ${index + 1}`}>
      <div class="bar">
        <b>Rule {index + 1}</b>
        <HidingChoice
          label={`What ${name} does`}
          hiding={hidingOf(rule)}
          choose={(hiding) => {
            const edited = withHiding(rule, hiding, hashKeyFor(draft.definition), storedRule);
            // Unlike a column's entry, a rule that drops may have no transforms.
            set(edited.drop ? withValue(edited, ["transforms"], undefined) : edited);
          }}
        />
        {others.length > 0 && <span class="quiet">with {others.join(", ")}</span>}
        <span class="bar last">
          {index > 0 && (
            <button type="button" aria-label={`Move up ${name}`} onClick={raise}>
              Move up
            </button>
          )}
          <button type="button" aria-label={`Remove ${name}`} onClick={remove}>
            Remove
          </button>
        </span>
      </div>
      <div class="pair">
        <Lines
          field={`${field}.columns`}
          label="Columns named"
          placeholder="*email*"
          hint="One on each line. * stands for any characters."
          notation={NAME_LINES}
          value={rule.columns}
          set={(columns = []) => set({ ...rule, columns })}
        />
        <Lines
          field={`${field}.tables`}
          label="In the tables"
          placeholder="all"
          notation={NAME_LINES}
          value={rule.tables}
          set={(tables) => set(withValue(rule, ["tables"], tables))}
        />
        <HidingSettings treatment={rule} field={field} set={(hider) => set(withHider(rule, hider))} />
      </div>
      <Mistakes field={field} only />
      {matched && rule.columns.length > 0 && (
        <small role="status">
          {matched.length === 0
            ? "It applies to no column today."
            : `It applies to ${counted(matched.length, "column")} today: ${shortList(matched)}.`}
        </small>
      )}
    </div>
  );
}

function columnsByRule(definition: PipelineDefinition, listing: SourceListing): string[][] {
  const matches = (definition.rules ?? []).map((): string[] => []);
  if (matches.length === 0) return matches;
  const { isChosen } = selectionOf(definition.source, listing);
  const mappings = new Map(definition.mappings?.map((mapping) => [canonical(mapping.table), mapping]));
  for (const { name: table, columns } of listing.items.filter(({ name }) => isChosen(name)))
    for (const { name } of columns) {
      const { by } = fateOf(definition, table, mappings.get(table), name);
      if (typeof by === "number") matches[by]!.push(`${table}.${name}`);
    }
  return matches;
}
