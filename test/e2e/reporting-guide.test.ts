import { readFile, writeFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { openShell } from "../support/cli.ts";
import { createDatabase } from "../support/postgres.ts";

const GUIDE = new URL("../../docs/guides/reporting.md", import.meta.url);

test("the guide's file and commands lead to a masked copy", async () => {
  const guide = await readFile(GUIDE, "utf8");
  const [shop, reports, shell] = [await createDatabase(), await createDatabase(), await openShell()];
  await shop.sql(/```sql\n([^`]+)/.exec(guide)![1]);
  await writeFile(`${shell.folder}/reports.yaml`, /```yaml\n([^`]+)/.exec(guide)![1]);
  const [url] = await shell.start(["serve"]).prints(/http:\/\/127\.0\.0\.1:\d+/);
  const variables = { SYNCFLOW_URL: url, SHOP: shop.url, REPORTS: reports.url, HASH_KEY: "0123456789abcdef".repeat(4) };
  async function run(command: string): Promise<string> {
    expect(guide).toContain(`syncflow ${command}`);
    const { code, stdout, stderr } = await shell.run(command.split(" "), variables);
    expect(code, stdout + stderr).toBe(0);
    return stdout + stderr;
  }

  const checked = await run("check reports.yaml");
  expect(checked).toContain("rules[0] hides public.customers.email");
  expect(checked).not.toContain("warning");
  await run("apply reports.yaml --start");
  await run("verify reports");
  await shop.sql("delete from orders where id = 2");
  await run("verify reports");
  const customers = await reports.sql("select * from shop.customers");
  expect(customers).toEqual([
    { id: 1, email: expect.stringMatching(/^[0-9a-f]{64}$/), phone: "******42", city: "Oslo" },
  ]);
  expect(await reports.sql("select payload::text, _deleted_at is null as live from shop.orders order by id")).toEqual([
    { payload: '{"gift": true}', live: true },
    { payload: null, live: false },
  ]);
  const cityIndexes = () => reports.value("select count(*)::int from pg_indexes where indexdef like '%(city)'");
  await expect.poll(cityIndexes).toBe(1);
  await run("delete reports");
});
