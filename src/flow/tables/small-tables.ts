const SMALL_ROWS = 20_000;
const GROUP_ROWS = 100_000;
/** A group is locked together, and Postgres has room for a few thousand locks by default. */
const GROUP_TABLES = 100;

/**
 * Splits tables, in their order, into the groups that are read together. A large table is a group by itself. `rowsOf`
 * may be a rough guess, since the source measures each table before it reads it. Infinity keeps a table apart.
 */
export function groupSmallTables<Table>(tables: Iterable<Table>, rowsOf: (table: Table) => number): Table[][] {
  const groups: Table[][] = [];
  let roomForRows = -1;
  for (const table of tables) {
    const [rows, last] = [rowsOf(table), groups.at(-1)];
    const isSmall = rows <= SMALL_ROWS;
    if (last && isSmall && rows <= roomForRows && last.length < GROUP_TABLES) {
      last.push(table);
      roomForRows -= rows;
    } else {
      groups.push([table]);
      roomForRows = isSmall ? GROUP_ROWS - rows : -1;
    }
  }
  return groups;
}
