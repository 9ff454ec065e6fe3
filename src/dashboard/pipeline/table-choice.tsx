import type { VNode } from "preact";
import { useId } from "preact/hooks";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";

interface Props {
  readonly id: string;
  /** No name, or an empty one, means all tables. */
  readonly table: string | undefined;
  readonly choose: (table: string) => void;
}

export function TableChoice({ id, table = "", choose }: Props): VNode {
  const fieldId = useId();
  const { value } = useLoaded((signal) => client.tables(id, { signal }), [id], 10_000);
  // The address may name a table that the pipeline no longer has. The field must still show that it filters.
  const names = new Set(["", ...(value?.items.map((item) => item.table) ?? []), table]);
  return (
    <div class="field">
      <label for={fieldId}>Table</label>
      <select id={fieldId} value={table} onChange={(event) => choose(event.currentTarget.value)}>
        {Array.from(names, (name) => (
          <option key={name} value={name}>
            {name || "all tables"}
          </option>
        ))}
      </select>
    </div>
  );
}
