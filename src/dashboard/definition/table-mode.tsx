import type { VNode } from "preact";
import type { Mapping } from "../../domain/pipeline.ts";
import type { ListedTable } from "../../domain/source-listing.ts";
import { Select } from "../parts/fields.tsx";
import { withMapping } from "./draft/hiding.ts";
import { sendsRecords } from "./draft/jobs.ts";
import { unlessEmpty, valueAt, withValue } from "./draft/paths.ts";
import { useEditing } from "./editing.ts";
import { Labelled } from "./fields.tsx";

export interface MappedTable {
  readonly table: ListedTable;
  readonly mapping: Mapping | undefined;
  /** Names the mapping in a definition, as in `mappings[0]`. */
  readonly field: string;
}

const RECORD_MODES = { mirror: "A record for each change", outbox: "Its inserts, as outbox events" };
const TABLE_MODES = {
  mirror: "The rows as they are now",
  "soft-delete": "Deleted rows too, marked",
  append: "A row for each change",
};

/** No column has this name. */
const NONE = "";

/** Each part of an event, the column that Debezium's outbox table has for it, and whether events may lack it. */
const OUTBOX_PARTS = [
  ["id", "Event's id", "id", false],
  ["route", "Route", "aggregatetype", true],
  ["key", "Key", "aggregateid", true],
  ["type", "Type", "type", true],
  ["payload", "Payload", "payload", false],
] as const;

export function TableMode({ table, mapping, field }: MappedTable): VNode | null {
  const { draft, edit } = useEditing();
  const mode: string = mapping?.mode ?? "mirror";
  if (draft.job === "migrate" && mode === "mirror") return null;
  const records = sendsRecords(draft.definition, draft.job);
  const setMode = (chosen: string): void =>
    edit((now) =>
      withMapping(now, table.name, (old) =>
        withValue(withValue(old, ["outbox"], undefined), ["mode"], chosen === "mirror" ? undefined : chosen),
      ),
    );
  const setPart = (part: string, column: string | null | undefined): void =>
    edit((now) =>
      withMapping(now, table.name, (old) =>
        withValue(old, ["outbox"], unlessEmpty(withValue(valueAt(old, ["outbox"]) ?? {}, [part], column))),
      ),
    );
  const columnOf = (part: string, usual: string): string => {
    const column = valueAt(mapping, ["outbox", part]) as string | null | undefined;
    return column === undefined ? usual : (column ?? NONE);
  };
  const columns = Object.fromEntries(table.columns.map(({ name }) => [name, name]));
  return (
    <div class="modes">
      <Labelled field={`${field}.mode`} label={records ? "This table sends" : "The destination keeps"}>
        {(ties) => <Select ties={ties} options={records ? RECORD_MODES : TABLE_MODES} value={mode} choose={setMode} />}
      </Labelled>
      {mode === "outbox" &&
        OUTBOX_PARTS.map(([part, label, usual, isOptional]) => (
          <Labelled field={`${field}.outbox.${part}`} label={label}>
            {(ties) => (
              <Select
                ties={ties}
                options={{ [usual]: `${usual} (no such column)`, ...columns, ...(isOptional && { [NONE]: "(none)" }) }}
                value={columnOf(part, usual)}
                choose={(column) => setPart(part, column === usual ? undefined : column === NONE ? null : column)}
              />
            )}
          </Labelled>
        ))}
    </div>
  );
}
