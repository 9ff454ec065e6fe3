import { expect, test } from "vitest";
import { sharedDashboard } from "../../support/dashboard.ts";
import { addItems, postgresPair } from "../../support/postgres-pair.ts";
import { startService } from "../../support/service.ts";
import { startTlsProxy } from "../../support/tls-proxy.ts";

const dashboard = sharedDashboard();
const TOKEN = "a-long-token-for-tests";

/** Another node of the shared service's cluster. */
const startPeer = (more = {}) =>
  startService({
    SYNCFLOW_DATABASE_URL: dashboard.service.env.SYNCFLOW_DATABASE_URL,
    SYNCFLOW_NODE_ID: "peer",
    ...more,
  });

test("a node that is not the owner shows the live status and changes, and takes jobs and commands", async () => {
  const { pipeline, write } = await postgresPair(dashboard.service);
  const peer = await startPeer();
  const { page, press, follow, shows, lit } = await dashboard.open(`${peer.url}/pipelines/${pipeline.id}`);
  await shows("node peer");
  await page.getByRole("row", { name: /items streaming/ }).waitFor();
  await write(addItems(11, 12));
  await shows("12 events handled");
  await follow("Changes");
  await write("insert into items values (13, 13, 'seen from afar')");
  await shows("seen from afar");
  await follow("Migration");
  await press("Verify now");
  await shows(/agreed at .*, in 1 table/);
  expect((await pipeline.status()).node).not.toBe("peer");
  await follow("Overview");
  await press("Pause");
  await lit("paused");
  await pipeline.reaches({ status: "PAUSED" });
});

test("behind a TLS proxy the page takes a token and commands, and shows nothing as current once it is cut off", async () => {
  const { pipeline } = await postgresPair(dashboard.service);
  const peer = await startPeer({ SYNCFLOW_HTTP_TOKEN: TOKEN });
  const proxy = await startTlsProxy(peer.url);
  const { page, press, follow, shows, lit } = await dashboard.open(proxy, { ignoreHTTPSErrors: true });
  await page.getByLabel("Token").fill(TOKEN);
  await press("Unlock");
  await follow(pipeline.id);
  await press("Pause");
  await lit("paused");
  await press("Resume");
  await page.getByRole("row", { name: /items streaming/ }).waitFor();
  await shows(/^running$/);

  await peer.stop();
  await shows(/Nothing below is newer than \d/);
  await page.getByRole("row", { name: /items last seen: / }).waitFor();
  expect(await page.locator(".good").count()).toBe(0);
  expect(await page.locator(".gauge b").allInnerTexts()).toEqual(Array(4).fill("unknown"));
  expect(await page.getByRole("group", { name: "Commands" }).getByRole("button", { disabled: false }).count()).toBe(0);
  await page.setViewportSize({ width: 375, height: 700 });
  expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(375);
});

test("the page asks for the token, keeps it, and reconnects after a restart of the node", async () => {
  const service = await startService({ SYNCFLOW_HTTP_TOKEN: TOKEN });
  const { page, press, shows } = await dashboard.open(service.url);
  await page.getByLabel("Token").fill("wrong");
  await press("Unlock");
  await shows("That token was refused");
  await page.getByLabel("Token").fill(TOKEN);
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

  await page.goto(`${service.url}/new#token=${TOKEN}`);
  await shows(/^live$/);
  expect(page.url()).toBe(`${service.url}/new`);
});
