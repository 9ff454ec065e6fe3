import type { VNode } from "preact";
import { Choice } from "../parts/fields.tsx";
import { client } from "../state/api.ts";
import { useLoaded } from "../state/requests.ts";

interface Props {
  readonly id: string;
  /** No name, or an empty one, means all tables. */
  readonly table: string | undefined;
  readonly choose: (table: string) => void;
}

export function TableChoice({ id, table = "", choose }: Props): VNode {
  const { value } = useLoaded((signal) => client.tables(id, { signal }), [id], 10_000);
  const names = Object.fromEntries(value?.items.map((item) => [item.table, item.table]) ?? []);
  return <Choice label="Table" options={{ "": "all tables", ...names }} value={table} choose={choose} />;
}
