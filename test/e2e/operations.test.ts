import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { pipelineFileSchema } from "../../src/api/openapi/pipeline-file.ts";
import { startMirror } from "../support/mirror.ts";
import { createDatabase } from "../support/postgres.ts";
import { startService } from "../support/service.ts";

const validator = () => new Ajv2020({ strict: false, validateFormats: false });

test("real replies fit the OpenAPI document, and the metrics are those of the manual", async () => {
  const [source, destination] = [await createDatabase(), await createDatabase()];
  await source.sql("create table parcels (id int primary key); insert into parcels values (1), (2)");
  const service = await startService();
  const mirror = await startMirror(service, source, destination);
  await mirror.catchUp();

  const { paths, components } = await service.call("GET", "/openapi.json");
  expect(Object.keys(paths).filter((path) => path.includes("demo"))).toEqual([]);
  const gets = ["", "/capture/status", "/tables", "/history", "/changes", "/jobs"].map((route) => ["get", route]);
  for (const [method, route] of [["post", "/verify"], ["post", "/check"], ...gets]) {
    const { schema } = paths[`/api/pipelines/{id}${route}`][method].responses[200].content["application/json"];
    const fits = validator().compile({ ...schema, components });
    expect(fits(await mirror.call(method.toUpperCase(), route)), JSON.stringify([route, fits.errors])).toBe(true);
    expect(fits({}), route).toBe(false);
  }

  const metrics = await (await service.send("/metrics", {})).text();
  expect(metrics).toContain(`syncflow_pipeline_events_total{pipeline="${mirror.id}"} 2\n`);
  expect(metrics).toContain(`syncflow_pipeline_status{pipeline="${mirror.id}",status="running"} 1\n`);
  expect(metrics).toContain("syncflow_ready 1\n");
  const names = (text: string) => [...new Set(text.match(/syncflow_\w+/g))].sort();
  const manual = (file: string) => names(readFileSync(new URL(`../../docs/guides/${file}`, import.meta.url), "utf8"));
  // The manual also names prefixes, and one table of a MySQL destination.
  const isMetric = (name: string) => !name.endsWith("_") && name !== "syncflow_freshness";
  expect(manual("monitoring.md").filter(isMetric)).toEqual(names(metrics));
  expect(names(metrics)).toEqual(expect.arrayContaining(manual("alerts.yaml")));
});

test("metrics and statuses need the token; pages and descriptions do not", async () => {
  const { send } = await startService({ SYNCFLOW_HTTP_TOKEN: "a-long-token-for-tests" });
  for (const path of ["/metrics", "/metrics/", "/api/statuses"]) expect((await send(path, {})).status).toBe(401);
  for (const path of ["/", "/openapi.json", "/pipeline.schema.json"]) expect((await send(path, {})).status).toBe(200);
  expect((await send("/metrics", { headers: { Authorization: "Bearer a-long-token-for-tests" } })).status).toBe(200);
  expect((await send("/", {})).headers.get("Content-Security-Policy")).toContain("default-src 'none'");
});

test("the schema of pipeline files takes each form and variables, and refuses mistakes", () => {
  const fits = validator().compile(pipelineFileSchema());
  const pipeline = { id: "${NAME}", source: { url: "${SOURCE}" }, destination: { url: "postgres://reports/shop" } };
  for (const file of [pipeline, [pipeline], { pipelines: [pipeline], "x-shared": {} }]) expect(fits(file)).toBe(true);
  for (const wrong of [{ id: "Shop" }, { sorce: {} }, { mappings: [{ table: "a.b", mode: "copy" }] }])
    expect(fits({ ...pipeline, ...wrong })).toBe(false);
});
