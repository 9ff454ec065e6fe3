import { execFile } from "node:child_process";
import { cp, mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { type Change, createClient } from "../../src/client/index.ts";
import { temporaryFolder } from "../support/cleanup.ts";
import { createDatabase } from "../support/postgres.ts";
import { startService } from "../support/service.ts";
import { until } from "../support/until.ts";

const ROOT = join(import.meta.dirname, "../..");

/** A user's project with the built client. It has none of the server's files, and one dependency. */
async function installed() {
  const folder = await temporaryFolder();
  const home = join(folder, "node_modules/syncflow");
  await mkdir(home, { recursive: true });
  for (const path of ["package.json", "dist/src/client", "dist/src/protocol/http.js"])
    await cp(join(ROOT, path), join(home, path), { recursive: true });
  await symlink(join(ROOT, "node_modules/eventsource-parser"), join(folder, "node_modules/eventsource-parser"));
  /** Resolves with what the program printed, whether or not it failed. */
  const node = (...args: string[]) =>
    promisify(execFile)(process.execPath, args, { cwd: folder }).then(
      ({ stdout }) => stdout,
      ({ stdout, message }) => `${message}${stdout}`,
    );
  return { folder, node, write: (name: string, text: string) => writeFile(join(folder, name), text) };
}

/** Calls every method, and gives the operation of the OpenAPI document that each one asked for. */
async function operationsOfMethods(paths: object) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries<object>(methods).map(([method, operation]) => ({
      ...operation,
      endpoint: `${method.toUpperCase()} ${path}`,
      request: `${method.toUpperCase()} ${path.replace(/\{\w+\}/g, "1")}`,
    })),
  );
  let request = "";
  const client = createClient({
    url: "http://127.0.0.1",
    async fetch(url, init) {
      request = `${init!.method} ${new URL(url).pathname}`;
      return Response.json({ code: "http.bad-query", detail: "" }, { status: 400 });
    },
  });
  const methods = [];
  // The demo's routes exist only under `syncflow demo`.
  for (const [name, method] of Object.entries(client).filter(([each]) => !["url", "demo"].includes(each))) {
    // This serves as an id, as a definition and as options.
    const anything = Object.assign(Object.create({ toString: () => "1" }), { id: "1" });
    const result = method(anything, anything, anything);
    await expect(result.next?.() ?? result).rejects.toMatchObject({ status: 400 });
    const operation = operations.find((each) => each.request === request);
    expect(operation, `the route of ${name}`).toBeDefined();
    methods.push({ name, ...operation });
  }
  return { operations, methods };
}

test("every route has a method, whose types have the fields of the route's schemas", async () => {
  const { paths, components } = await createClient(await startService()).openApi();
  const { operations, methods } = await operationsOfMethods(paths);
  expect(new Set(methods.map(({ endpoint }) => endpoint))).toEqual(new Set(operations.map(({ endpoint }) => endpoint)));

  const fieldsOf = (content = {}) => {
    const [media] = Object.values<object>(content);
    const schema = media?.["x-itemSchema"] ?? media?.schema;
    const name = schema?.$ref?.split("/").at(-1);
    // A definition is an argument of its own, and comes back beside its ETag.
    return name?.startsWith("Pipeline") ? [] : Object.keys((components.schemas[name] ?? schema)?.properties ?? {});
  };
  const union = (names: string[]) => names.map((name) => `"${name}"`).join(" | ");
  const claims = methods.flatMap(({ name, parameters, requestBody, responses }) => {
    const reply = fieldsOf(Object.values<object>(responses).at(/^start[A-Z]/.test(name) ? 1 : 0).content);
    // The two iterables always begin with the oldest change.
    const taken = parameters.filter((each) => each.name !== "order" || !["changes", "changePages"].includes(name));
    const inQuery = taken.flatMap((each) =>
      each.in === "query" ? each.name : each.name === "If-Match" ? "ifMatch" : [],
    );
    return [
      `true satisfies Within<${union(["signal", ...inQuery, ...fieldsOf(requestBody?.content)])}, OptionsOf<"${name}">>;`,
      ...(reply.length > 0 && name !== "changes" ? [`true satisfies Same<${union(reply)}, ReplyOf<"${name}">>;`] : []),
    ];
  });
  const { folder, node, write } = await installed();
  await write(
    "main.mts",
    `import { type Client, createClient, type PipelineDefinition, SyncFlowError } from "syncflow/client";
    type Method = Exclude<keyof Client, "url">;
    type Within<A, B> = [A] extends [B] ? true : false;
    type Same<A, B> = Within<A, B> extends true ? Within<B, A> : false;
    type Last<List> = Required<List> extends [...unknown[], infer Item] ? Item : never;
    type OptionsOf<Name extends Method> = keyof NonNullable<Last<Parameters<Client[Name]>>>;
    type Item<Result> = Result extends AsyncIterable<infer Each> ? Each : Awaited<Result>;
    type ReplyOf<Name extends Method> = keyof Item<ReturnType<Client[Name]>>;
    ${claims.join("\n")}
    const client = createClient({ url: "" });
    const shop: PipelineDefinition = { id: "shop", source: { url: "" }, destination: { url: "", existing: "keep" } };
    await client.update((await client.create(shop)).definition);
    // @ts-expect-error
    await client.create({ ...shop, mappings: [{ table: "public.a", mode: "mirrored" }] });
    // @ts-expect-error
    for await (const { after } of client.changes("shop")) after?.id satisfies number | undefined;
    // @ts-expect-error
    const isTypo = (error: SyncFlowError) => error.code === "pipeline.not-fund";`,
  );
  const tsc = [join(ROOT, "node_modules/typescript/bin/tsc"), "--noEmit", "--strict", "--pretty", "main.mts"];
  const withNodeTypes = ["--lib", "es2022", "--typeRoots", join(ROOT, "node_modules/@types"), "--types", "node"];
  expect(await node(...tsc, "--module", "nodenext", ...withNodeTypes)).toBe("");
  expect(await node(...tsc, "--module", "preserve", "--moduleResolution", "bundler")).toBe("");
  const declarations = await node("-p", 'fs.readFileSync("node_modules/syncflow/dist/src/client/index.d.ts", "utf8")');
  expect(declarations.replace(/\/\*.*?\*\//g, "")).not.toMatch(/\bany\b/);
  await build({
    absWorkingDir: folder,
    entryPoints: ["syncflow/client"],
    bundle: true,
    write: false,
    platform: "browser",
  });
});

test("a program runs a pipeline, and follows its changes through a restart and to another node", async () => {
  const [source, destination, other] = [await createDatabase(), await createDatabase(), await createDatabase()];
  await source.sql("create table notes (id bigint primary key); insert into notes values (9007199254740993)");
  const first = await startService({ SYNCFLOW_HTTP_TOKEN: "a-token" });
  const client = createClient({ url: first.url, token: "a-token" });

  const { definition, etag } = await client.create({
    id: "shop",
    source: { url: source.url },
    destination: { url: destination.url },
  });
  await client.update({ ...definition, settings: { batchSize: 4000 } }, { ifMatch: etag });
  await expect(client.start("shop", { ifMatch: etag })).rejects.toMatchObject({ status: 412 });
  await client.start("shop");

  const seen: Change[] = [];
  let retries = 0;
  const following = (async () => {
    for await (const change of client.changes("shop", { follow: true, onRetry: () => retries++ })) seen.push(change);
  })().catch((error) => error);
  await until("the copied row", () => seen.length === 1);
  await first.stop();
  await until("a retry", () => retries > 0);
  // One transaction of more than a page.
  await source.sql("insert into notes select generate_series(1, 6000)");
  await startService({ ...first.env, SYNCFLOW_HTTP_PORT: new URL(first.url).port });
  await client.catchUp("shop");
  await until("every change", () => seen.length >= 6001);
  const ids = ["9007199254740993", ...Array.from({ length: 6000 }, (_, index) => String(index + 1))];
  expect(seen.map(({ after }) => after!.id)).toEqual(ids);

  const second = await startService({ ...first.env, SYNCFLOW_DATA_DIR: await temporaryFolder() });
  const { node } = await installed();
  const program = `(async () => {
    const client = require("syncflow/client").createClient({ url: "${second.url}", token: "a-token" });
    for await (const { items } of client.followStatuses()) { console.log(items[0].pipelineId); break; }
    const range = { after: "${seen[5500]!.position}", table: "public.no*", follow: true };
    for await (const { after } of client.changes("shop", range)) { console.log(after.id); break; }
  })()`;
  expect(await node("-e", program)).toBe("shop\n5501\n");

  const { id } = await client.startVerify("shop", { tables: ["public.notes"] });
  await until("the verify", async () => (await client.job("shop", id)).result?.ok);
  expect(await client.replay("shop", { destination: { url: other.url } })).toMatchObject({ events: 6001 });
  expect(await client.metrics()).toContain('pipeline="shop"');
  await expect(
    createClient({ url: first.url, token: "wrong" }).changes("shop", { follow: true }).next(),
  ).rejects.toMatchObject({ code: "http.unauthorized" });
  expect(await client.delete("shop")).toEqual({ leftBehind: [] });
  expect(await following).toMatchObject({ code: "pipeline.not-found" });
  expect(seen).toHaveLength(6001);
});
