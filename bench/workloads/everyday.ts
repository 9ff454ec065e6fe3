import { backlog } from "./backlog.ts";
import { numberedTables } from "./numbered-tables.ts";

const [WALLETS, TICKETS] = [300_000, 100_000];

/** A transfer changes a scattered row and one of a few busy ones, and adds a line to a table without a key. */
export const bank = backlog({
  name: "bank",
  tables: {
    wallets: "id integer primary key, region integer not null, cents bigint not null, holder character(80)",
    regions: "id integer primary key, cents bigint not null",
    journal: "wallet integer, cents integer, booked_at timestamptz",
  },
  setUp: [
    "alter table journal replica identity full",
    `insert into wallets select id, id % 12, 0, 'holder ' || id from generate_series(1, ${WALLETS}) id`,
    "insert into regions select id, 0 from generate_series(0, 11) id",
  ],
  transactions: 50_000,
  changesEach: 3,
  statements: [
    `update wallets set cents = cents + 250 where id = 1 + turn * 104729 % ${WALLETS}`,
    "update regions set cents = cents + 250 where id = turn % 12",
    "insert into journal values (turn, 250, now())",
  ],
});

/** Rows of about 650 bytes, with a random key, two more indexes, floats, an array and a JSON document. */
export const documents = backlog({
  name: "documents",
  tables: {
    tickets: `id uuid primary key, number bigint not null unique, team integer not null, state text not null,
      score double precision, hours double precision, labels text[], details jsonb, summary text, touched_at timestamptz`,
  },
  setUp: [insertTickets(1, TICKETS)],
  indexes: [
    "create unique index if not exists tickets_number_key on tickets (number)",
    "create index on tickets (team, touched_at)",
  ],
  transactions: 3000,
  changesEach: 32,
  statements: [
    insertTickets(`${TICKETS} + turn * 18 + 1`, `${TICKETS} + turn * 18 + 18`),
    "update tickets set state = 'answered', touched_at = now() where number between turn * 30 + 1 and turn * 30 + 13",
    "delete from tickets where number = turn * 30 + 30",
  ],
});

export const tables30 = spreadOver(30);
export const tables300 = spreadOver(300);

/** Each table gets about 330 changes, half of them inserts. */
function spreadOver(count: number) {
  const rows = 1000;
  return backlog({
    ...numberedTables(count, rows),
    name: `tables-${count}`,
    transactions: 165 * count,
    changesEach: 2,
    statements: [
      `execute 'update shelf_' || turn * 17 % ${count} || ' set price = price + 1 where id = ' || 1 + turn * 31 % ${rows - 3}`,
      `execute 'insert into shelf_' || turn * 23 % ${count} || ' values ($1, 0, $2, 1, now())' using ${rows} + turn + 1, 'added'`,
    ],
  });
}

function insertTickets(first: string | number, last: string | number): string {
  return `
    insert into tickets
    select hash::uuid, n, n % 4000, 'open', sqrt(n), ln(n), array['queue-' || n % 9, 'tier-' || n % 4],
      jsonb_build_object('link', '/tickets/' || n, 'client', repeat(hash, 4), 'related', array[n - 1, n + 1]),
      repeat(reverse(hash), 8), now()
    from generate_series(${first}, ${last}) n, md5(n::text) hash`;
}
