import { beforeAll, expect, test, vi } from "vitest";
import { LOOPBACK } from "../../../../src/embedded/access.ts";
import { FrameWriter } from "../../../../src/flow/frames/writer.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { cleanUp } from "../../../support/cleanup.ts";
import { startMirror } from "../../../support/mirror.ts";
import { createMysqlDatabase } from "../../../support/mysql.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";
import { startReceiver } from "../../../support/webhook.ts";

let service: ApiClient;
beforeAll(async () => void (service = await startService()));

const MASK = { columns: ["*email*"], transforms: [{ type: "mask" }] };
const DROP = { columns: ["ssn"], drop: true };
const HASH = { columns: ["login"], transforms: [{ type: "hash", key: "the-hash-key" }] };
const USERS = `create table users (id int primary key, email varchar(40), ssn varchar(40), city varchar(40));
  insert into users values (1, 'private', 'private', 'Oslo');`;
const messages = ({ findings }, code: string) =>
  findings.filter((each) => each.code === code).map(({ message }) => message);

async function expectNothingShows(pipeline) {
  await pipeline.settle();
  expect(JSON.stringify(await pipeline.items("/changes")).toLowerCase()).not.toContain("private");
  expect(await pipeline.call("POST", "/verify", {})).toMatchObject({ ok: true });
}

test("rules cover later columns, their defaults, what is computed from them, and keys in documents", async () => {
  const inJson = {
    columns: ["payload"],
    transforms: [
      { type: "mask", keys: ["*email*"] },
      { type: "remove", keys: ["$.ssn"] },
    ],
  };
  const { destination, pipeline, write } = await postgresPair(service, {
    atSource: USERS,
    definition: { rules: [MASK, DROP, HASH, inJson] },
  });
  await write("alter table users add backup_email text default 'private!', add email_verified boolean default true");
  await expectNothingShows(pipeline);
  await write(`alter table users add folded text generated always as (upper(email)) stored;
    create table events (login text primary key, payload jsonb);
    insert into events values ('private', '{"ssn": "private", "n": 12345678901234567890.10, "to": [{"Email": "private"}]}')`);
  await write("alter table users alter folded drop expression");
  await write("update users set city = 'Rome'");
  expect(await destination.sql("select * from users")).toMatchObject([
    { email: "*******", backup_email: "********", email_verified: "*", city: "Rome" },
  ]);
  expect(await destination.value("select json_agg(users)::text from users")).not.toMatch(/private|ssn|folded/i);
  expect(await destination.value("select payload::text from events")).toBe(
    '{"n": 12345678901234567890.10, "to": [{"Email": "*******"}]}',
  );
  await expectNothingShows(pipeline);
  expect(JSON.stringify(await pipeline.call("GET"))).not.toContain("the-hash-key");
});

test.for([
  ["Postgres", createDatabase],
  ["MySQL", () => createMysqlDatabase("mariadb")],
] as const)("in %s, a hidden column stays hidden under new names", async ([, create]) => {
  const [source, destination] = [await create(), await createDatabase()];
  await source.sql(USERS);
  const rules = [MASK, DROP].map((rule) => ({ ...rule, tables: ["users"] }));
  const pipeline = await startMirror(service, source, destination, { rules, destination: { schema: "public" } });
  await pipeline.settle();
  await pipeline.backlog(async () => {
    await source.sql(
      "alter table users rename column email to contact; insert into users values (2, 'private', 'private', 'Rome')",
    );
    await source.sql("alter table users rename column ssn to code; alter table users rename to people");
  });
  await pipeline.settle();
  await pipeline.backlog(() =>
    source.sql(
      "alter table people add email2 varchar(9); insert into people values (3, 'private', 'private', 'Bern', 'private')",
    ),
  );
  await expectNothingShows(pipeline);
  expect(await destination.value("select json_agg(people)::text from people")).not.toContain("private");
  expect(await destination.value("select count(*) from people where contact = '*******'")).toBe("3");
  expect(messages(await pipeline.call("POST", "/check"), "pipeline.rule-columns")[0]).toContain(
    "contact (once named email)",
  );
});

test.for([
  ["Postgres", createDatabase],
  ["MySQL", () => createMysqlDatabase("mariadb")],
] as const)("a column that is renamed into a pattern has its old values cleared in %s", async ([, create]) => {
  const [source, destination] = [await createDatabase(), await create()];
  for (const table of ["mirror", "history"])
    await source.sql(
      `create table ${table} (id int primary key, a text, b text); insert into ${table} values (1, 'private', 'private')`,
    );
  const pipeline = await startMirror(service, source, destination, {
    rules: [MASK, DROP],
    mappings: [{ table: "public.history", mode: "append" }],
  });
  await pipeline.settle();
  for (const table of ["mirror", "history"])
    await source.sql(`insert into ${table} values (2, 'private', 'private');
      alter table ${table} rename a to email; alter table ${table} rename b to ssn;
      insert into ${table} values (3, 'private', 'private')`);
  await pipeline.settle();
  expect(await destination.value("select count(*) from mirror where email = '*******'")).toBe("3");
  expect(JSON.stringify(await destination.sql("select * from history"))).not.toContain("private");
  expect(JSON.stringify(await pipeline.items("/changes"))).not.toContain("private");
});

test("a detached partition keeps its root's rules, and a rule that cannot hide a key suspends its table", async () => {
  const { source, destination, pipeline, write } = await postgresPair(service, {
    atSource: `create table users (id int primary key, email text) partition by range (id);
      create table low partition of users for values from (0) to (9); insert into users values (1, 'private')`,
    definition: { rules: [{ ...MASK, tables: ["users", "lists"] }] },
  });
  await write("alter table users detach partition low");
  expect(await destination.value("select email from low")).toBe("*******");
  await source.sql("create table lists (email text primary key); insert into lists values ('private')");
  expect(await pipeline.suspension()).toMatchObject({ table: "public.lists", fix: expect.stringContaining("hash") });
  await pipeline.backlog(async () => {});
  await pipeline.suspension();
  const rules = [{ ...HASH, tables: ["lists"], columns: ["email"] }, ...pipeline.definition.rules];
  await pipeline.backlog(() => pipeline.call("PUT", "", { ...pipeline.definition, rules }));
  await expectNothingShows(pipeline);
  expect(await destination.value("select email from lists")).toMatch(/^[0-9a-f]{64}$/);
});

test("an edit of rules copies only the tables concerned, and its plan tells what it stops hiding", async () => {
  const { source, destination, pipeline } = await postgresPair(service, {
    atSource: `${USERS} create table other (id int primary key, note text); insert into other values (1, 'a');
      create table leads (id int primary key, contact text); insert into leads values (1, 'private')`,
    definition: { rules: [MASK, DROP] },
  });
  await destination.sql("update other set note = 'mark'");
  const edited = {
    ...pipeline.definition,
    rules: [MASK, { columns: ["phone", "fax"], drop: true }, { columns: ["typo"], drop: true }],
  };
  await pipeline.backlog(async () => {
    await source.sql(
      "update users set ssn = 'shown'; insert into leads values (2, 'private'); alter table leads rename contact to phone",
    );
    const plan = await service.call("POST", "/api/plan", edited);
    expect(plan.copiedAgain.toSorted()).toEqual(["public.leads", "public.users"]);
    expect(messages(plan, "pipeline.stops-hiding")).toEqual([
      "the destination will get the column ssn of public.users.",
      expect.stringContaining("later columns that match ssn"),
    ]);
    expect(messages(plan, "pipeline.rule-columns")).toEqual([
      "rules[0] hides public.users.email.",
      "rules[1] hides public.leads.phone.",
    ]);
    expect(messages(plan, "pipeline.rule-unmet")).toEqual(["rules[2] applies to no column."]);
    await pipeline.call("PUT", "", edited);
  });
  await pipeline.settle();
  expect(await destination.value("select ssn || (select note from other) from users")).toBe("shownmark");
  expect(
    JSON.stringify([await destination.sql("select * from leads"), await pipeline.items("/changes")]),
  ).not.toContain("private");
});

test.for([
  ["Postgres", createDatabase],
  ["MySQL", () => createMysqlDatabase("mariadb")],
] as const)("from %s, a feed gets no hidden value, not even through a foreign key", async ([, create]) => {
  const [source, receiver] = [await create(), await startReceiver()];
  await source.sql(`${USERS} create table accounts (login varchar(20) primary key);
    create table posts (id int primary key, author varchar(20), login varchar(20),
      foreign key (author) references accounts (login), foreign key (login) references accounts (login));
    insert into accounts values ('private'), ('private too'); insert into posts values (1, 'private too', null)`);
  const pipeline = await startMirror(service, source, receiver, { rules: [MASK, DROP, HASH] });
  await pipeline.settle();
  await source.sql("alter table users add email2 varchar(9) default 'private'");
  await source.sql("alter table users rename column email to contact");
  await source.sql(`alter table posts add editor varchar(20), add foreign key (editor) references accounts (login);
      insert into posts values (2, 'private too', null, 'private too'); delete from posts`);
  await source.sql(
    "update users set id = 2; update accounts set login = concat(login, '2'); delete from users; delete from accounts",
  );
  await pipeline.settle();
  const sent = receiver.offered.map(({ body }) => body.toString()).join();
  expect(sent).toContain('"contact":"*******"');
  expect(sent).not.toContain("private");
  expect(messages(await pipeline.call("POST", "/check"), "pipeline.rule-columns")).toContainEqual(
    expect.stringMatching(/^rules\[2] hides .*\.posts\.author \(as it references \S+\.accounts\.login\)/),
  );
});

test("a hidden key's children are hidden alike: through chains, composite keys, and keys that come later", async () => {
  const { source, destination, pipeline, write } = await postgresPair(service, {
    atSource: `create table accounts (site int, login text, primary key (site, login));
      create table members (site int, who text primary key, foreign key (site, who) references accounts);
      create table posts (id int primary key, author text references members, editor text);
      insert into accounts values (1, 'private'); insert into members values (1, 'private');
      insert into posts values (1, 'private', 'private')`,
    definition: { rules: [HASH] },
  });
  const joined = (column: string) =>
    destination.sql(`select length(login) as length, site from accounts join posts on login = ${column}`);
  expect(await joined("author")).toEqual([{ length: 64, site: 1 }]);
  await write(`alter table posts add foreign key (editor) references members;
    create table likes (id int primary key, fan text references members); insert into likes values (1, 'private')`);
  await expectNothingShows(pipeline);
  expect(await joined("editor")).toEqual([{ length: 64, site: 1 }]);

  await pipeline.backlog(() =>
    source.sql("alter table likes drop constraint likes_fan_fkey; insert into likes values (2, 'private')"),
  );
  await expectNothingShows(pipeline);
  expect(JSON.stringify(await destination.sql("select * from likes, members"))).not.toContain("private");
  expect(messages(await pipeline.call("POST", "/check"), "pipeline.rule-bypassed")).toEqual([]);
});

const ACCOUNTS = "create table accounts (login varchar(20) primary key); insert into accounts values ('private');";
const sentTo = (receiver) => receiver.offered.map(({ body }) => body.toString()).join();

test("from MySQL, a child stays hidden whatever the rest of its backlog does to the foreign key", async () => {
  const [source, receiver] = [await createMysqlDatabase("mariadb"), await startReceiver()];
  const endings = {
    column_renamed: "alter table column_renamed change fan admirer varchar(20)",
    table_renamed: "rename table table_renamed to other",
    key_dropped: "alter table key_dropped drop foreign key key_dropped_key",
    column_dropped: "alter table column_dropped drop foreign key column_dropped_key, drop fan",
    table_dropped: "drop table table_dropped",
  };
  const tables = Object.keys(endings);
  await source.sql(`${ACCOUNTS} ${tables.map((table) => `create table ${table} (id int primary key);`).join("")}
    create table remade (id int primary key, fan varchar(20)); create table keyed like remade;
    create table chained (id int primary key); create table plain (id int primary key);
    create table outside (who varchar(20) primary key references accounts (login)); insert into outside values ('private')`);
  const pipeline = await startMirror(service, source, receiver, { source: { exclude: ["outside*"] }, rules: [HASH] });
  await pipeline.settle();
  await pipeline.backlog(async () => {
    await source.sql(`drop table remade; create table remade (id int primary key, fan varchar(20) references accounts (login));
      insert into remade values (1, 'private'); alter table remade rename column fan to admirer;
      alter table keyed add constraint keyed_key foreign key (fan) references accounts (login);
      insert into keyed values (1, 'private'); alter table keyed drop foreign key keyed_key`);
    for (const table of tables)
      await source.sql(`alter table ${table} add fan varchar(20), add constraint ${table}_key foreign key (FAN) references accounts (LOGIN);
        insert into ${table} values (1, 'private')`);
    await source.sql(`alter table chained add fan varchar(20) references outside (who); insert into chained values (1, 'private');
      alter table chained rename column fan to admirer; rename table outside to outside2;
      create table late (id int primary key, fan varchar(20), constraint late_key foreign key (fan) references accounts (login));
      insert into late values (1, 'private'); alter table late drop foreign key late_key;
      alter table plain add fan varchar(20); insert into plain values (1, 'shown'); alter table plain drop fan;
      ${Object.values(endings).join(";")}; alter table accounts rename column login to handle`);
  });
  await pipeline.settle();
  const sent = sentTo(receiver);
  expect(sent).not.toContain("private");
  expect(sent).toContain('"fan":"shown"');
  for (const table of [...tables, "chained", "late", "remade", "keyed"])
    expect(sent).toMatch(new RegExp(`"fan":"[0-9a-f]{64}"},"source":{[^}]*"table":"${table}"`));
});

test("from Postgres, a feed gets no child that its backlog adds and drops", async () => {
  const [source, receiver] = [await createDatabase(), await startReceiver()];
  await source.sql(`${ACCOUNTS} create table posts (id int primary key)`);
  const pipeline = await startMirror(service, source, receiver, { rules: [HASH] });
  await pipeline.settle();
  await pipeline.backlog(() =>
    source.sql(`alter table posts add fan text references accounts; insert into posts values (7, 'private');
      delete from posts; alter table posts drop fan`),
  );
  await pipeline.settle();
  expect(sentTo(receiver)).toContain('"after":{"id":7}');
  expect(sentTo(receiver)).not.toContain("private");
});

test.for([
  ["Postgres", createDatabase],
  ["MySQL", () => createMysqlDatabase("mariadb")],
] as const)("from %s, a new child's default is hidden before it is queued", async ([, create]) => {
  const [source, destination] = [await create(), await createDatabase()];
  await source.sql(`${ACCOUNTS} create table posts (id int primary key); insert into posts values (1)`);
  const pipeline = await startMirror(service, source, destination, {
    rules: [HASH],
    destination: { schema: "public" },
  });
  await pipeline.settle();
  const queued = vi.spyOn(FrameWriter.prototype, "table");
  cleanUp(() => queued.mockRestore());
  await source.sql(`alter table posts add fan varchar(20) default 'private', add foreign key (fan) references accounts (login);
    insert into posts (id) values (2)`);
  await expectNothingShows(pipeline);
  expect(JSON.stringify(queued.mock.calls)).toContain('"fan"');
  expect(JSON.stringify(queued.mock.calls)).not.toContain("private");
  expect(await destination.value("select count(*) from posts join accounts on fan = login")).toBe("2");
});

test("from MySQL, a new rule hides the backlog under earlier names, and clears no history on a guess", async () => {
  const [source, destination] = [await createMysqlDatabase("mariadb"), await createDatabase()];
  const tables = ["leads", "notes"];
  for (const table of tables) await source.sql(`create table ${table} (id int primary key, contact varchar(20))`);
  const mappings = tables.map((table) => ({ table: `${source.name}.${table}`, mode: "append" }));
  const pipeline = await startMirror(service, source, destination, { mappings, destination: { schema: "public" } });
  await pipeline.settle();
  await source.sql("insert into leads values (1, 'private'); insert into notes values (1, 'kept')");
  await pipeline.settle();
  const { change } = Object.getOwnPropertyDescriptors(FrameWriter.prototype);
  const queued = vi.spyOn(FrameWriter.prototype, "change");
  cleanUp(() => queued.mockRestore());
  const rows: string[] = [];
  queued.mockImplementation(function (this: FrameWriter, ...args) {
    rows.push(args[5].toString("utf8", 0, args[7]));
    return change.value!.apply(this, args);
  });
  await pipeline.backlog(async () => {
    await source.sql(`insert into leads values (2, 'private'); alter table leads change contact email text;
      alter table notes drop contact, add email text`);
    await pipeline.call("PUT", "", { ...pipeline.definition, rules: [MASK] });
  });
  await pipeline.settle();
  expect(rows).toContain("2\t*******\n");
  expect(JSON.stringify([rows, await destination.sql("select * from leads")])).not.toContain("private");
  expect(JSON.stringify(await destination.sql("select * from notes"))).toContain("kept");
});

test("in MySQL, a user who may only read sees the foreign keys", async () => {
  const source = await createMysqlDatabase("mariadb");
  const user = `${source.name}@'${LOOPBACK}'`;
  await source.sql(`${ACCOUNTS} create table posts (id int primary key, fan varchar(20) references accounts (login));
    create user ${user} identified by 'reader'; grant select on ${source.name}.* to ${user};
    grant replication slave, binlog monitor, process on *.* to ${user}`);
  cleanUp(() => source.sql(`drop user ${user}`));
  const url = Object.assign(new URL(source.url), { username: source.name, password: "reader" }).href;
  const pipeline = await startMirror(service, { url }, await startReceiver(), { rules: [HASH] });
  expect(messages(await pipeline.call("POST", "/check"), "pipeline.rule-columns")[0]).toContain(
    "posts.fan (as it references",
  );
});
