import type { Backlog } from "./backlog.ts";

const COLUMNS = "id bigint primary key, aisle integer, label text, price numeric(9, 2), stocked_at timestamptz";

/** Tables named `shelf_0`, `shelf_1` and so on, each with so many rows and a second index. */
export function numberedTables(count: number, rows: number): Required<Pick<Backlog, "tables" | "setUp" | "indexes">> {
  const names = Array.from({ length: count }, (_, index) => `shelf_${index}`);
  return {
    tables: Object.fromEntries(names.map((name) => [name, COLUMNS])),
    setUp: [names.map((name) => fillShelf(name, rows)).join(";")],
    indexes: [names.map((name) => `create index on ${name} (aisle)`).join(";")],
  };
}

export function fillShelf(name: string, rows: number): string {
  return `insert into ${name} select id, id % 89, md5(id::text), id / 20.0, now() from generate_series(1, ${rows}) id`;
}
