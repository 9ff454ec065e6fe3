import type { VNode } from "preact";
import type { ListedColumn } from "../../domain/source-listing.ts";
import {
  entryOf,
  type Fate,
  fateOf,
  hidingOf,
  otherTransforms,
  withColumnHiding,
  withEntry,
  withHider,
  withMapping,
} from "./draft/hiding.ts";
import { useEditing } from "./editing.ts";
import { HidingChoice, HidingSettings } from "./hiding.tsx";
import { type MappedTable, TableMode } from "./table-mode.tsx";

export function Columns(props: MappedTable): VNode {
  const { edit } = useEditing();
  const { table, mapping } = props;
  const gone = Object.keys(mapping?.columns ?? {}).filter((name) => !table.columns.some((each) => each.name === name));
  const forget = (name: string): void =>
    edit((now) => withMapping(now, table.name, (old) => withEntry(old, name, undefined)));
  return (
    <div class="columns">
      <TableMode {...props} />
      {table.columns.map((column) => (
        <Column key={column.name} {...props} column={column} />
      ))}
      {gone.map((name) => (
        <div class="column" key={name}>
          <div>
            <code>{name}</code>
            <small>The mapping names it, but the source has no such column.</small>
          </div>
          <button type="button" aria-label={`Remove ${name} from the mapping`} onClick={() => forget(name)}>
            Remove
          </button>
        </div>
      ))}
    </div>
  );
}

function Column({ table, mapping, field, column }: MappedTable & { readonly column: ListedColumn }): VNode {
  const { draft, stored, edit } = useEditing();
  const { name } = column;
  const fate = fateOf(draft.definition, table.name, mapping, name);
  const isRefused = fate.by === "unlisted" && mapping?.unlisted === "fail";
  const entry = entryOf(mapping, name);
  return (
    <div class="column" role="group" aria-label={name}>
      <div>
        <code>{name}</code> <span class="quiet">{column.type}</span> {column.key && <span class="badge">key</span>}
        <small>
          {[entry?.to && `renamed to ${entry.to}`, ...remarksOn(column, fate, isRefused)].filter(Boolean).join(" · ")}
        </small>
      </div>
      <HidingChoice
        label={`What becomes of ${name}`}
        hiding={isRefused ? undefined : hidingOf(fate.treatment)}
        isKey={column.key}
        choose={(hiding) =>
          edit((now) => withColumnHiding(now, { table: table.name, column: name, hiding }, stored?.definition))
        }
      />
      {fate.by === "entry" && (
        <HidingSettings
          treatment={fate.treatment}
          field={`${field}.columns.${name}`}
          set={(hider) =>
            edit((now) => withMapping(now, table.name, (old) => withEntry(old, name, withHider(entry!, hider))))
          }
        />
      )}
    </div>
  );
}

function remarksOn({ key, generated }: ListedColumn, { treatment, by }: Fate, isRefused: boolean): (string | false)[] {
  const hiding = hidingOf(treatment);
  const others = otherTransforms(treatment);
  return [
    typeof by === "number" && `by rule ${by + 1}`,
    by === "unlisted" && (isRefused ? "the mapping does not list it, and refuses it" : "the mapping does not list it"),
    others.length > 0 && `with ${others.join(", ")}`,
    key && hiding === "hash" && by === "entry" && "hash the columns that refer to it too, with the same key",
    key &&
      hiding !== "hash" &&
      (hiding === "copy" ? "a key can only be hashed" : "a key must be copied or hashed, or the check fails"),
    generated && by === "nothing" && "generated: it is dropped if it is computed from a hidden column",
  ];
}
