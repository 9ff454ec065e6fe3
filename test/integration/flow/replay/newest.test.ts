import { expect, test } from "vitest";
import { openShell } from "../../../support/cli.ts";
import { anyKafka, uniqueName } from "../../../support/kafka.ts";
import { addItems, ITEMS, postgresPair } from "../../../support/postgres-pair.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

const BROKERS = {
  JetStream: async () => ({}),
  Kafka: async () => ({
    SYNCFLOW_NATS_URL: "",
    SYNCFLOW_KAFKA_ENABLED: "true",
    SYNCFLOW_KAFKA_BROKERS: (await anyKafka()).broker,
    SYNCFLOW_KAFKA_TOPIC_PREFIX: uniqueName(),
  }),
};

test.each(Object.keys(BROKERS))("newest first gives the same changes as oldest first, over %s", async (broker) => {
  const service = await startService(await BROKERS[broker]());
  const atSource = `${ITEMS} ${addItems(1, 10)} create table quiet (id int primary key); insert into quiet values (1)`;
  const { source, pipeline, write } = await postgresPair(service, { atSource });
  for (let id = 11; id <= 20; id++) await write(addItems(id, id));
  await pipeline.backlog(() => source.sql("update items set note = repeat('x', 700000) where id < 3"));
  await write(addItems(21, 3020));
  await write("truncate items");
  await pipeline.command("stop");

  const all = await pipeline.items("/changes?limit=10000");
  const [early, late] = [all[4], all[17]];
  for (const [range, limit, length] of [
    ["", 1000, 3024],
    ["table=public.quiet", 5, 1],
    [`before=${late.position}`, 3, 17],
    [`after=${early.position}&through=${late.position}`, 100, 13],
    [`since=${late.committedAt}&until=${late.committedAt}`, 5, 1],
  ] as const) {
    const positions: string[] = [];
    for (let query = new URLSearchParams(range), more = true; more; query.set("before", positions.at(-1)!)) {
      const page = await pipeline.call("GET", `/changes?order=newest&limit=${limit}&${query}`);
      positions.push(...page.items.map(({ position }) => position));
      expect(page.next).toBe(positions.at(-1));
      more = page.more;
    }
    const forwards = await pipeline.items(`/changes?limit=10000&${range}`);
    expect(forwards).toHaveLength(length);
    expect(positions.toReversed()).toEqual(forwards.map(({ position }) => position));
  }
});

test("a replay that ends at a position takes whole transactions, and no later change of a table", async () => {
  const service = await startService();
  const { pipeline, write } = await postgresPair(service);
  await write(`alter table items drop note; ${addItems(11, 13)}`);
  await write("alter table items drop amount");
  await write("insert into items values (14)");
  const { position } = (await pipeline.items("/changes")).find(({ after }) => after.id === "12");
  for (const [end, events, columns] of [
    ["before", 10, ["id", "amount", "note"]],
    ["through", 13, ["id", "amount"]],
  ] as const) {
    const rebuilt = await createDatabase();
    const body = { destination: { url: rebuilt.url }, [end]: position };
    expect(await pipeline.call("POST", "/replay/plan", body)).toEqual({
      tables: [{ table: "public.items", target: "public.items", changes: events, effect: "created" }],
      findings: [],
    });
    expect(await rebuilt.value("select count(*) from pg_stat_user_tables")).toBe("0");
    expect(await pipeline.call("POST", "/replay", body)).toMatchObject({ events, warnings: [] });
    expect(Object.keys((await rebuilt.sql("select * from items"))[0])).toEqual(columns);
  }
  const destination = { url: (await createDatabase()).url };
  const unknown = { destination, before: "0001-0000000000000001-1000000000000" };
  expect((await service.request("POST", `${pipeline.path}/replay`, unknown)).body.code).toBe("http.bad-range");
});

test("the commands print the last changes, a replay's plan, and why a repair failed", async () => {
  const service = await startService();
  const { destination, pipeline } = await postgresPair(service);
  const shell = await openShell();
  const run = (...words: string[]) => shell.run([...words, "--url", service.url]);
  const { stdout } = await run("tail", pipeline.id, "--last", "2");
  expect(stdout.match(/"id":"\d+"/g)).toEqual(['"id":"9"', '"id":"10"']);

  const scratch = await createDatabase();
  await scratch.sql(ITEMS + addItems(50, 50));
  const plan = await run("replay", pipeline.id, scratch.url, "--existing", "replace", "--dry-run");
  expect(plan.stdout).toMatch(/public\.items +10 +Its rows are removed/);
  expect(await scratch.value("select id from items")).toBe(50);

  await destination.sql("delete from items where id = 3; alter table items add constraint not_three check (id <> 3)");
  const repair = await run("verify", pipeline.id, "--repair");
  expect(repair.stdout).toMatch(/the repair of public\.items failed for 1 row.*Dead letter 1: .*not_three/s);
});
