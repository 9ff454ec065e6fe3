import { expect, test } from "vitest";
import { postgresPair } from "../support/postgres-pair.ts";
import { spawnService } from "../support/service.ts";

const allowing = (answer: boolean) =>
  `create or replace function allowed(int) returns bool language sql as 'select ${answer}';`;
const TABLE = "create table t (id int primary key constraint rule check (allowed(id)))";
const VALIDITY = "select array_agg(convalidated) from pg_constraint where conname = 'rule'";

test("a crash leaves no lifted check missing, and the next run validates it", async () => {
  const service = await spawnService();
  const { source, destination, pipeline, write, expectSame } = await postgresPair(service, {
    atSource: allowing(true) + TABLE,
    atDestination: allowing(false) + TABLE,
  });
  await service.kill();
  await source.sql("insert into t values (1)");
  await service.start({ SYNCFLOW_CRASH_AT: "before-commit" });
  await service.exited();
  expect(await destination.value(VALIDITY)).toEqual([true]);

  await service.start();
  expect(await expectSame()).toMatchObject({ deadLetters: 0, warnings: [{ code: "destination.check-invalid" }] });
  expect(await destination.value(VALIDITY)).toEqual([false]);

  await service.kill();
  await destination.sql(allowing(true));
  await service.start();
  await write("insert into t values (2)");
  expect(await destination.value(VALIDITY)).toEqual([true]);
  expect(await pipeline.status()).toMatchObject({ warnings: [] });
});
