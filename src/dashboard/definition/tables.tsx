import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { SourceListing } from "../../domain/source-listing.ts";
import { Tick } from "../parts/fields.tsx";
import { shortList } from "../parts/format.ts";
import { Failed } from "../parts/notices.tsx";
import { withMapping } from "./draft/hiding.ts";
import { engineOf } from "./draft/jobs.ts";
import { issuesAt } from "./draft/outcome.ts";
import { canonical, openPatterns, selectionOf, withLaterTables } from "./draft/selection.ts";
import { NAME_LINES } from "./draft/typing.ts";
import { useEditing } from "./editing.ts";
import { LinesField, Mistakes, Section } from "./fields.tsx";
import type { Listed } from "./listing.ts";
import { describeMapping } from "./summaries.ts";
import { TableList } from "./table-list.tsx";

export function Tables({ listed }: { readonly listed: Listed }): VNode {
  const { listing, failure, loading, load } = listed;
  const { source } = useEditing().draft.definition;
  const kind = engineOf(source.url) === "kafka" ? "topics" : "tables";
  return (
    <Section
      title={kind === "topics" ? "Topics" : "Tables"}
      lead={
        kind === "topics"
          ? "Tick the topics to read. Rules hide their columns."
          : "Tick the tables to capture. Open one to hide its columns."
      }
    >
      <Failed failure={failure} />
      {listing ? (
        <TableList listing={listing} reload={load} />
      ) : (
        <div class="bar">
          <button type="button" aria-disabled={loading || !source.url.trim()} onClick={() => loading || load()}>
            List the {kind}
          </button>
          <span class="quiet" role="status">
            {loading ? "Asking the source…" : source.url.trim() ? "" : "Enter the source's URL first."}
          </span>
        </div>
      )}
      <Later kind={kind} listing={listing} />
      {(listing ?? failure) && <OtherMappings listing={listing} />}
      <Patterns kind={kind} isOnlyView={failure !== undefined} />
    </Section>
  );
}

interface Props {
  readonly kind: SourceListing["kind"];
  readonly listing?: SourceListing | undefined;
}

function Later({ kind, listing }: Props): VNode {
  const { draft, edit } = useEditing();
  const { source } = draft.definition;
  const patterns = openPatterns(source, kind);
  const all = patterns.includes("*") || patterns.includes("*.*");
  const barred = kind === "tables" ? openPatterns({ url: "", tables: source.exclude ?? [] }, kind) : [];
  const which = all
    ? "are included"
    : patterns.length > 0
      ? `are included if they match ${shortList(patterns)}`
      : "are not included";
  return (
    <div>
      {kind === "tables" && listing && (
        <Tick checked={all} set={(on) => edit((now) => ({ ...now, source: withLaterTables(now.source, listing, on) }))}>
          Include all tables that are made later
        </Tick>
      )}
      <small role="status">
        Later {kind} {which}
        {patterns.length > 0 && barred.length > 0 && `, unless they match ${shortList(barred)}`}.
      </small>
    </div>
  );
}

/** The mappings that no ticked row shows: of a source that lists no tables, or of a table that is gone or left out. */
function OtherMappings({ listing }: Pick<Props, "listing">): VNode[] {
  const { draft, edit } = useEditing();
  const { source, mappings = [] } = draft.definition;
  const listed = new Set(listing?.kind === "tables" ? listing.items.map(({ name }) => name) : []);
  const isChosen = listing && selectionOf(source, listing).isChosen;
  return mappings.flatMap((mapping, index) => {
    const table = canonical(mapping.table);
    if (listed.has(table) && isChosen!(table)) return [];
    return (
      <div class="bar" key={table}>
        <span>
          Mapping of <code>{table}</code>
          <small>
            {[...(listing?.kind === "tables" ? ["not among the ticked tables"] : []), ...describeMapping(mapping)].join(
              " · ",
            )}
          </small>
          <Mistakes field={`mappings[${index}]`} />
        </span>
        <button
          type="button"
          class="last"
          aria-label={`Remove the mapping of ${table}`}
          onClick={() => edit((now) => withMapping(now, table, () => ({ table })))}
        >
          Remove
        </button>
      </div>
    );
  });
}

function Patterns({ kind, isOnlyView }: Pick<Props, "kind"> & { readonly isOnlyView: boolean }): VNode {
  const { draft, issues } = useEditing();
  const { tables, topics } = draft.definition.source;
  const isWrong = ["tables", "exclude", "topics"].some((name) => issuesAt(issues, `source.${name}`).length > 0);
  const [wasOpened, setOpen] = useState(false);
  const open = wasOpened || isWrong || isOnlyView;
  return (
    <details open={open} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>The same choice as names and patterns</summary>
      <div class="pair">
        {(kind === "topics" || topics) && (
          <LinesField
            field="source.topics"
            label="Topics to read"
            notation={NAME_LINES}
            placeholder="shop.*"
            hint="One on each line. * stands for any characters."
          />
        )}
        <LinesField
          field="source.tables"
          label="Tables to capture"
          notation={NAME_LINES}
          placeholder={tables ? "none" : "all"}
          hint="One on each line. * stands for any characters."
        />
        <LinesField
          field="source.exclude"
          label="Tables to leave out"
          notation={NAME_LINES}
          hint="Such as public.tmp_*."
        />
      </div>
    </details>
  );
}
