import { beforeAll, expect, test } from "vitest";
import type { ApiClient } from "../../../support/api-client.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

let service: ApiClient;
beforeAll(async () => void (service = await startService()));

const SNAKE = { destination: { names: "snake" } };

test("snake case holds through types, renames, a replay, verify and the cutover's sequences", async () => {
  const { destination, pipeline, write } = await postgresPair(service, {
    atSource: `create schema "MyApp"; create type "MyApp"."LoanState" as enum ('Out', 'Back'); create sequence "MyApp"."TicketNo";
      create table "MyApp"."BookLoans" ("LoanId" int primary key, "State" "MyApp"."LoanState", "Twice" int generated always as ("LoanId" * 2) stored);
      insert into "MyApp"."BookLoans" values (1, 'Out'); select setval('"MyApp"."TicketNo"', 41)`,
    atDestination: "create schema my_app; create sequence my_app.ticket_no",
    definition: SNAKE,
  });
  await write(
    `alter table "MyApp"."BookLoans" rename "State" to "LoanState"; alter type "MyApp"."LoanState" add value 'Lost'`,
  );
  await write(
    `alter table "MyApp"."BookLoans" rename to "OldLoans"; insert into "MyApp"."OldLoans" values (2, 'Lost')`,
  );
  const rows =
    "select loan_id, loan_state, twice, pg_typeof(loan_state)::text as type from my_app.old_loans order by 1";
  const wanted = [
    { loan_id: 1, loan_state: "Out", twice: 2, type: "my_app.loan_state" },
    { loan_id: 2, loan_state: "Lost", twice: 4, type: "my_app.loan_state" },
  ];
  expect(await destination.sql(rows)).toEqual(wanted);
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });

  const other = await createDatabase();
  await pipeline.call("POST", "/replay", { destination: { url: other.url } });
  expect(await other.sql(rows)).toEqual(wanted);
  await pipeline.call("POST", "/cutover");
  expect(await destination.value("select nextval('my_app.ticket_no')::int")).toBe(42);
});

test("an edit of the naming does what its plan says", async () => {
  const { destination, pipeline } = await postgresPair(service, {
    atSource: `create table "Books" ("BookId" int primary key); create table loans ("DueOn" int primary key);
      insert into "Books" values (1); insert into loans values (2)`,
  });
  const edited = { ...pipeline.definition, destination: { url: destination.url, names: "snake" } };
  const plan = await service.call("POST", "/api/plan", edited);
  expect(plan.copiedAgain.toSorted()).toEqual(['public."Books"', "public.loans"]);
  expect(plan.findings).toMatchObject([{ code: "pipeline.rows-stay", table: 'public."Books"' }]);
  await pipeline.backlog(() => pipeline.call("PUT", "", edited));
  await pipeline.settle();
  expect(await destination.sql("select * from books, loans")).toEqual([{ book_id: 1, due_on: 2 }]);
});

test("from MariaDB, cascades and dead letters use the new names, and names that fall together later are refused", async () => {
  const [source, destination] = [await createMysqlDatabase("mariadb"), await createDatabase()];
  await source.sql(`create table Members (MemberId int primary key);
    create table BookLoans (LoanId int primary key, MemberId int, foreign key (MemberId) references Members (MemberId) on delete cascade);
    insert into Members values (1), (2); insert into BookLoans values (1, 1), (2, 2)`);
  const pipeline = await startMirror(service, source, destination, SNAKE);
  await pipeline.settle();
  await destination.sql("alter table book_loans add constraint small check (loan_id < 3)");
  await source.sql("delete from Members where MemberId = 1; insert into BookLoans values (3, 2)");
  await pipeline.catchUp();
  await destination.sql("alter table book_loans drop constraint small");
  await pipeline.call("POST", "/dead-letters/replay", {});
  expect(await destination.sql("select loan_id from book_loans order by 1")).toEqual([{ loan_id: 2 }, { loan_id: 3 }]);

  await source.sql("alter table Members add member_id int");
  expect((await pipeline.suspension()).message).toContain('the name "member_id"');
  await source.sql("create table book_loans (id int primary key)");
  await pipeline.suspension();
  expect(JSON.stringify((await pipeline.status()).warnings)).toContain("pipeline.target-shared");
});

test("the check names a table that differs only in case, a name that grows too long, and a long key", async () => {
  const [source, destination] = [await createMysqlDatabase("mariadb"), await createDatabase()];
  await source.sql(`create table Customers (Id int primary key, ${"Ab".repeat(25)} int);
    create table links (address text, primary key (address(191)))`);
  await destination.sql("create table customers (id int primary key)");
  const codes = async (from, to, more = {}) => {
    const { findings } = await (await createMirror(service, from, to, more)).call("POST", "/check");
    return findings.map(({ code }) => code).filter((code) => code.startsWith("destination."));
  };
  expect(await codes(source, destination)).toEqual(["destination.similar-table", "destination.key-too-long"]);
  expect(await codes(source, destination, SNAKE)).toContain("destination.table-impossible");

  await destination.sql("create table objects (bucket text, path text, primary key (bucket, path))");
  expect(await codes(destination, await createMysqlDatabase("mariadb"))).toContain("destination.key-too-long");
});
