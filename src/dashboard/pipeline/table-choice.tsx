import type { VNode } from "preact";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";

interface Props {
  readonly id: string;
  /** An empty name means all tables. */
  readonly table: string;
  readonly choose: (table: string) => void;
}

export function TableChoice({ id, table, choose }: Props): VNode {
  const { value } = useLoaded((signal) => client.tables(id, { signal }), [id], 10_000);
  return (
    <select aria-label="Table" value={table} onChange={(event) => choose(event.currentTarget.value)}>
      <option value="">all tables</option>
      {value?.items.map((item) => (
        <option value={item.table}>{item.table}</option>
      ))}
    </select>
  );
}
