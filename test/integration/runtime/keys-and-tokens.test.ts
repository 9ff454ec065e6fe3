import { expect, test } from "vitest";
import { loadSettings } from "../../../src/config/settings/load.ts";
import { createDatabase } from "../../support/postgres.ts";
import { scriptedNode, SHOP } from "../../support/scripted-node.ts";
import { until } from "../../support/until.ts";

const WRONG_KEY = { code: "control.wrong-secret-key" };
const CHANGE = { secretKey: "new", previousKey: "key" };
const http = { host: "127.0.0.1", token: "the-token", monitorToken: "the-monitor" };
const bearer = (token: string) => ({ Authorization: `Bearer ${token}` });

test("the secret key is changed as a whole or not at all, and the old one is then neither needed nor taken", async () => {
  const control = await createDatabase();
  const first = await scriptedNode(control);
  for (const id of ["one", "two"]) await first.create({ ...SHOP, id });
  await first.stop();
  await expect(scriptedNode(control, { ...CHANGE, previousKey: "wrong" })).rejects.toMatchObject(WRONG_KEY);

  const stored = () => control.sql("select definition from pipelines order by id");
  const before = await stored();
  await control.sql(`create function refuse() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
    create trigger refuse before update on installation for each row execute function refuse()`);
  await expect(scriptedNode(control, CHANGE)).rejects.toBeInstanceOf(Error);
  expect(await stored()).toEqual(before);
  await control.sql("drop function refuse cascade");

  for (const keys of [CHANGE, CHANGE, { secretKey: "new" }]) {
    const node = await scriptedNode(control, keys);
    expect((await node.call("GET", "/api/pipelines")).items).toMatchObject([{ id: "one" }, { id: "two" }]);
    await node.stop();
  }
  await expect(scriptedNode(control)).rejects.toMatchObject(WRONG_KEY);
});

test("a node that still runs with the old key stores no definition, and leaves its pipelines to the other", async () => {
  const control = await createDatabase();
  const old = await scriptedNode(control);
  await (await old.create(SHOP)).command("start");
  const changed = await scriptedNode(control, { id: "b", ...CHANGE });
  expect((await old.request("POST", "/api/pipelines", { ...SHOP, id: "late" })).status).toBeGreaterThanOrEqual(500);
  await until("the other node to run it", () => changed.flow.active.length === 1 && old.flow.active.length === 0);
  await until("the old node to say why", () => old.logged.some((line) => line.includes(WRONG_KEY.code)));
  expect((await old.request("POST", "/api/pipelines", { ...SHOP, id: "late" })).body).toMatchObject(WRONG_KEY);
  expect(await control.sql("select id from pipelines")).toEqual([{ id: "shop" }]);
});

test("the monitor's token reads metrics and statuses, and no other route", async () => {
  const node = await scriptedNode(await createDatabase(), { http });
  await node.request("POST", "/api/pipelines", SHOP, bearer(http.token));
  const admitted: string[] = [];
  for (const [path, methods] of Object.entries<object>((await node.call("GET", "/openapi.json")).paths)) {
    if (!/^\/(api|metrics)/.test(path)) continue;
    for (const method of Object.keys(methods)) {
      const init = { method: method.toUpperCase(), headers: bearer(http.monitorToken) };
      const reply = await node.send(path.replace("{id}", "shop").replace(/\{\w+\}/g, "1"), init);
      await reply.body?.cancel();
      if (reply.status !== 403) admitted.push(`${reply.status} ${method} ${path}`);
    }
  }
  expect(admitted.toSorted()).toEqual([
    "200 get /api/pipelines/{id}/capture/status",
    "200 get /api/pipelines/{id}/tables",
    "200 get /api/status",
    "200 get /api/statuses",
    "200 get /metrics",
  ]);
});

test("behind a proxy the dashboard's own origin is taken, with the token, and no other", async () => {
  const control = await createDatabase();
  const [locked, open] = [await scriptedNode(control, { http }), await scriptedNode(control, { id: "b" })];
  const statusOf = async (headers: object, node = locked) => {
    const all = { Origin: "https://sync.example", ...bearer(http.token), ...headers };
    return (await node.request("GET", "/api/pipelines", undefined, all)).status;
  };
  const [sameOrigin, forwarded] = [{ "Sec-Fetch-Site": "same-origin" }, { "X-Forwarded-Host": "sync.example" }];
  expect([await statusOf(sameOrigin), await statusOf(forwarded)]).toEqual([200, 200]);
  expect(await statusOf({ ...sameOrigin, ...bearer("wrong") })).toBe(401);
  for (const headers of [{}, { ...forwarded, "Sec-Fetch-Site": "cross-site" }, { "X-Forwarded-Host": "other.example" }])
    expect(await statusOf(headers)).toBe(403);
  expect(await statusOf(sameOrigin, open)).toBe(403);
});

test.each([
  [{ SYNCFLOW_PREVIOUS_SECRET_KEY: "old" }, "secret-key"],
  [{ SYNCFLOW_HTTP_TOKEN: "same", SYNCFLOW_HTTP_MONITOR_TOKEN: "same" }, "must differ"],
])("the settings %j are refused", (env, cause) => {
  expect(() => loadSettings({ env })).toThrow(cause);
});
