import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Mapping } from "../../domain/pipeline.ts";
import type { ListedTable, SourceListing } from "../../domain/source-listing.ts";
import { formatCount } from "../../lib/counts.ts";
import { Tick } from "../parts/fields.tsx";
import { shortList } from "../parts/format.ts";
import { Columns } from "./columns.tsx";
import { fateOf } from "./draft/hiding.ts";
import { canonical, isFound, selectionOf, withChosen } from "./draft/selection.ts";
import { useEditing } from "./editing.ts";
import { Mistakes } from "./fields.tsx";
import { describeColumn, describeTable } from "./summaries.ts";

const FIRST_PAGE = 20;
const LATER_PAGE = 100;

export function TableList({ listing, reload }: Readonly<{ listing: SourceListing; reload: () => void }>): VNode {
  const { draft, change } = useEditing();
  const { source, mappings } = draft.definition;
  const { kind, items } = listing;
  const [{ search, limit }, setView] = useState({ search: "", limit: FIRST_PAGE });
  const { isChosen, barredBy } = useMemo(() => selectionOf(source, listing), [source, listing]);
  const chosen = useMemo(() => items.filter(({ name }) => isChosen(name)).length, [isChosen]);
  const found = useMemo(() => items.filter(({ name }) => isFound(name, search)), [items, search]);
  const places = useMemo(() => new Map(mappings?.map(({ table }, index) => [canonical(table), index])), [mappings]);
  const choose = (tables: readonly ListedTable[], on: boolean): void =>
    change((now) =>
      withChosen(
        now,
        listing,
        tables.map(({ name }) => name),
        on,
      ),
    );
  const scope = search.trim() ? "found" : "";
  return (
    <div class="listing">
      <div class="bar">
        <input
          type="search"
          aria-label={`Search the ${kind}`}
          placeholder="Search"
          value={search}
          onInput={({ currentTarget }) => setView({ search: currentTarget.value, limit: FIRST_PAGE })}
          onKeyDown={(event) => event.key === "Enter" && event.preventDefault()}
        />
        <button type="button" onClick={() => choose(found, true)}>
          Tick all {scope}
        </button>
        <button type="button" onClick={() => choose(found, false)}>
          Untick all {scope}
        </button>
        <button type="button" onClick={reload}>
          Reload
        </button>
        <span class="quiet last" role="status">
          {scope && `${formatCount(found.length)} found · `}
          {formatCount(chosen)} of {formatCount(items.length)} ticked
        </span>
      </div>
      <ul aria-label={`The source's ${kind}`}>
        {found.slice(0, limit).map((table) => (
          <Row
            key={table.name}
            table={table}
            chosen={isChosen(table.name)}
            barrier={barredBy(table.name)}
            place={kind === "tables" ? places.get(table.name) : undefined}
            choose={(on) => choose([table], on)}
          />
        ))}
        {found.length === 0 && <li class="quiet">{scope ? "Nothing matches." : `This user sees no ${kind} there.`}</li>}
        {found.length > limit && (
          <li>
            <button type="button" onClick={() => setView({ search, limit: limit + LATER_PAGE })}>
              Show more
            </button>{" "}
            <span class="quiet">{formatCount(found.length - limit)} more are not shown.</span>
          </li>
        )}
      </ul>
    </div>
  );
}

interface RowProps {
  readonly table: ListedTable;
  readonly chosen: boolean;
  readonly barrier: string | undefined;
  /** The index of its mapping. */
  readonly place: number | undefined;
  readonly choose: (chosen: boolean) => void;
}

function Row({ table, chosen, barrier, place, choose }: RowProps): VNode {
  const { draft } = useEditing();
  const [open, setOpen] = useState(false);
  const mapping: Mapping | undefined = place === undefined ? undefined : draft.definition.mappings![place];
  const field = `mappings[${place}]`;
  const hidden = table.columns.flatMap(
    ({ name }) => describeColumn(name, fateOf(draft.definition, table.name, mapping, name).treatment) ?? [],
  );
  const notes = [...(mapping ? describeTable(mapping) : []), ...(hidden.length > 0 ? [shortList(hidden)] : [])];
  return (
    <li>
      <div class="row">
        <Tick checked={chosen} disabled={barrier !== undefined} set={choose}>
          <code>{table.name}</code>
        </Tick>
        <small>{barrier ? `left out by ${barrier}` : chosen && notes.join(" · ")}</small>
        {chosen && table.columns.length > 0 && (
          <button
            type="button"
            aria-expanded={open}
            aria-label={`Columns of ${table.name}`}
            onClick={() => setOpen(!open)}
          >
            Columns
          </button>
        )}
      </div>
      {!open && <Mistakes field={field} />}
      {chosen && open && <Columns table={table} mapping={mapping} field={field} />}
    </li>
  );
}
