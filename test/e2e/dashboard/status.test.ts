import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { postgresPair } from "../../support/postgres-pair.ts";
import { startService } from "../../support/service.ts";

const dashboard = sharedDashboard();

test("a copy that does not pass its audit stands out in the list of pipelines", async () => {
  const { destination, pipeline } = await postgresPair(dashboard.service, {
    definition: { audit: { every: "100ms" } },
  });
  await destination.sql("delete from items where id = 3");
  const { page, follow, shows } = await dashboard.open();
  await page
    .getByRole("row", { name: /audit not passed/ })
    .getByText("1 warning")
    .waitFor();
  await follow(pipeline.id);
  await shows("the audit found 1 difference in public.items");
});

test("the page asks for the token, keeps it, and reconnects after a restart of the node", async () => {
  const service = await startService({ SYNCFLOW_HTTP_TOKEN: "a-long-token-for-tests" });
  const { page, press, shows } = await dashboard.open(service.url);
  await page.getByLabel("Token").fill("wrong");
  await press("Unlock");
  await shows("That token was refused");
  await page.getByLabel("Token").fill("a-long-token-for-tests");
  await page.keyboard.press("Enter");
  await shows("No pipelines yet");
  await page.reload();
  await shows("No pipelines yet");

  await service.stop();
  await shows("SyncFlow does not answer");
  await startService({ ...service.env, SYNCFLOW_HTTP_PORT: new URL(service.url).port });
  await shows(/^live$/);
  await press("Forget token");
  await shows("This node needs a token");

  await page.goto(`${service.url}/new#token=a-long-token-for-tests`);
  await shows(/^live$/);
  expect(page.url()).toBe(`${service.url}/new`);
});
