import { getEventListeners, once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { commandClient } from "../../../src/cli/client.ts";
import { createClient, SyncFlowError } from "../../../src/client/index.ts";
import { until } from "../../support/until.ts";

type Answer = (response: ServerResponse, request: IncomingMessage) => unknown;

const json =
  (body: unknown, status = 200): Answer =>
  (response) =>
    response.writeHead(status).end(JSON.stringify(body));
const problem = (status: number, code: string, more = {}) => json({ code, detail: "no", fix: "Fix.", ...more }, status);
const proxyPage =
  (status: number): Answer =>
  (response) =>
    response.writeHead(status).end("<html>");
const events =
  (text: string, end = false): Answer =>
  (response) =>
    response.writeHead(200, { "content-type": "text/event-stream" })[end ? "end" : "write"](text);
const silence: Answer = () => {};
const halfAReply: Answer = (response) => response.write('{"items":[', () => response.destroy());

/** Positions are single letters here. */
function page(positions: string, more = {}): Answer {
  const last = positions.at(-1) ?? null;
  const items = positions.split("").map((position) => ({ position }));
  return json({ items, next: last, newest: last, oldest: "a", more: false, gap: false, instance: "one", ...more });
}

/** A server that gives these answers in turn, and is silent after the last. */
async function scripted(...answers: Answer[]) {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => void answers[requests.push(request) - 1]?.(response, request));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const asked = (name: string) => requests.map((request) => new URL(request.url!, url).searchParams.get(name));
  return { url, requests, asked };
}

async function positions(changes: AsyncIterable<{ position: string }>): Promise<string> {
  let text = "";
  for await (const { position } of changes) text += position;
  return text;
}

describe.each([
  ["node:http", undefined],
  ["fetch", fetch],
])("over %s", (_, fetch) => {
  async function setUp(...answers: Answer[]) {
    const server = await scripted(...answers);
    return { ...server, client: createClient({ url: server.url, fetch }) };
  }

  test("ids and values are encoded, and one that would change the route is never sent", async () => {
    const { url, requests } = await scripted(json({}));
    const client = createClient({ url: `${url}/behind/#token=secret`, fetch });
    await client.discardDeadLetters("a/b?#é", { table: 'public."A&b +"' });
    for (const job of ["..", ".", "", undefined])
      await expect(client.cancelJob("shop", job)).rejects.toMatchObject({ code: "api.bad-argument" });
    expect(requests.map((request) => [request.url, request.headers.authorization])).toEqual([
      ["/behind/api/pipelines/a%2Fb%3F%23%C3%A9/dead-letters?table=public.%22A%26b+%2B%22", "Bearer secret"],
    ]);
  });

  test("every failure is one class", async () => {
    const findings = [{ code: "source.login" }];
    const { client } = await setUp(
      problem(422, "source.login", { findings }),
      proxyPage(502),
      proxyPage(200),
      halfAReply,
    );
    for (const fields of [
      { name: "SyncFlowError", code: "source.login", message: "no", fix: "Fix.", status: 422, findings },
      { code: "api.not-syncflow", status: 502 },
      { code: "api.not-syncflow", status: 200 },
      { code: "api.unreachable", status: undefined },
    ]) {
      const error = await client.start("shop").catch((thrown) => thrown);
      expect(error).toBeInstanceOf(SyncFlowError);
      expect(error).toMatchObject(fields);
    }
  });

  test("a list is read page by page", async () => {
    const items = (first: number, length: number) =>
      json({ items: Array.from({ length }, (_, index) => ({ id: first + index })) });
    const { client, asked } = await setUp(items(1, 500), items(501, 3), items(8, 500), items(508, 1));
    expect((await client.deadLetters("shop")).items).toHaveLength(503);
    expect((await client.deadLetters("shop", { after: 7, limit: 501 })).items).toHaveLength(501);
    expect([asked("after"), asked("limit").at(-1)]).toEqual([[null, "500", "7", "507"], "1"]);
  });

  test("a follower goes on from its position after each kind of outage", async () => {
    const outages = [halfAReply, proxyPage(502), proxyPage(404), problem(422, "queue.unavailable")];
    const { client, asked } = await setUp(
      ...outages.flatMap((outage, index) => [page("abcd"[index]!), outage]),
      page("e"),
    );
    const { signal } = new AbortController();
    expect(await positions(client.changes("shop", { follow: true, limit: 5, signal }))).toBe("abcde");
    expect(asked("after").join("")).toBe("aabbccdd");
    expect(getEventListeners(signal, "abort")).toEqual([]);
  });

  test("a follower leaves a silent connection", async () => {
    const { url } = await scripted(silence, ...Array<Answer>(20).fill(page("a")));
    const causes: string[] = [];
    const options = { follow: true, limit: 1, onRetry: ({ message }) => causes.push(message) };
    expect(await positions(createClient({ url, fetch, timeoutMs: 300 }).changes("shop", options))).toBe("a");
    expect(causes[0]).toContain("silent for 0.3s");
  });

  test("an abort ends a request that waits, with the signal's reason", async () => {
    const stop = new AbortController();
    const { client, requests } = await setUp(() => stop.abort(new Error("enough")));
    await expect(positions(client.changes("shop", { follow: true, signal: stop.signal }))).rejects.toThrow("enough");
    await until("the hang-up", () => requests[0]!.socket.destroyed);
  });

  test("a stream reconnects after the last whole event, and a break closes it", async () => {
    const { client, requests } = await setUp(
      events('data: {"sequence":4}\n\ndata: {"seq', true),
      events(':\n\ndata: {"sequence":5}\n\n'),
    );
    const seen: number[] = [];
    for await (const { sequence } of client.followHistory("shop")) if (seen.push(sequence) === 2) break;
    expect([seen, requests[1]!.headers["last-event-id"]]).toEqual([[4, 5], "4"]);
    await until("the hang-up", () => requests[1]!.socket.destroyed);
  });
});

describe("changes", () => {
  const read = async (options: object, ...answers: Answer[]) =>
    positions(createClient(await scripted(...answers)).changes("shop", options));
  const follow = true;

  test.each([
    ["a wrong token", {}, [page("a"), problem(401, "http.unauthorized")], "http.unauthorized"],
    ["a deleted pipeline", {}, [page("a"), problem(404, "pipeline.not-found")], "pipeline.not-found"],
    ["a new pipeline with the same id", {}, [page("a"), page("b", { instance: "two" })], "pipeline.not-found"],
    ["a position from an earlier pipeline", { after: "a", instance: "old" }, [page("b")], "pipeline.not-found"],
    ["an address that never was SyncFlow's", {}, [proxyPage(404)], "api.not-syncflow"],
    ["another service's JSON", {}, [json({})], "api.not-syncflow"],
    ["a frame that cannot be read", {}, [problem(422, "queue.frame-version")], "queue.frame-version"],
    ["an expired position", { after: "a" }, [page("c", { gap: true })], "pipeline.range-not-kept"],
    ["an expired time", { since: "then" }, [page("c", { gap: true })], "pipeline.range-not-kept"],
    ["changes that expire while it waits", {}, [page(""), page("c", { gap: true })], "pipeline.range-not-kept"],
  ])("a follower gives up at %s", async (_, range, answers, code) => {
    await expect(read({ follow, ...range }, ...answers)).rejects.toMatchObject({ code });
  });

  test("without a start it begins at the oldest kept change, and onGap passes over a gap", async () => {
    expect(await read({}, page("cd", { gap: true }))).toBe("cd");
    const gaps: string[] = [];
    expect(await read({ after: "a", onGap: ({ code }) => gaps.push(code) }, page("cd", { gap: true }))).toBe("cd");
    expect(gaps).toEqual(["pipeline.range-not-kept"]);
  });

  test("it ends although the source keeps writing, and a follower ends after `until`", async () => {
    expect(await read({}, page("ab", { more: true, newest: "c" }), page("cd", { more: true, newest: "z" }))).toBe(
      "abcd",
    );
    expect(await read({ follow, until: "then" }, page("a"), page("b", { newest: "c" }))).toBe("ab");
  });

  test("a follower ends at `through`, though no later change comes", async () => {
    expect(await read({ follow, through: "b" }, page("a"), page("b"))).toBe("ab");
  });

  test("the next page is asked for only when the last is used up", async () => {
    const server = await scripted(page("ab", { more: true, newest: "c" }), page("c"));
    const asked: number[] = [];
    for await (const _ of createClient(server).changes("shop")) asked.push(server.requests.length);
    expect(asked).toEqual([1, 1, 2]);
  });
});

test.each([{ url: "localhost:8080" }, { url: "http://me:secret@host" }, { url: "http://host", token: "secret\nx" }])(
  "%j is refused at once, without being quoted",
  (options) => {
    const refusal = { code: "api.bad-argument", message: expect.not.stringContaining("secret") };
    expect(() => createClient(options)).toThrow(expect.objectContaining(refusal));
  },
);

test("a read is sent again if its kept socket was closed, and a command never is", async () => {
  const hangUp: Answer = (response) => response.destroy();
  const server = await scripted(json({}), hangUp, json({ status: "ok" }), hangUp);
  const client = createClient(server);
  await client.health();
  expect(await client.health()).toEqual({ status: "ok" });
  await expect(client.stop("shop")).rejects.toMatchObject({ code: "api.unreachable" });
  expect(server.requests).toHaveLength(4);
});

test("the CLI tries the tokens that it finds only if none was given, and has its own fixes", async () => {
  const guard: Answer = (response, request) =>
    (request.headers.authorization === "Bearer right" ? json({}) : problem(401, "http.unauthorized"))(
      response,
      request,
    );
  const { url } = await scripted(...Array<Answer>(20).fill(guard));
  const find = async () => ["old", "right"];
  const client = commandClient(url, undefined, find);
  expect(await Promise.all([client.status("a"), client.status("b")])).toEqual([{}, {}]);
  for (const refused of [commandClient(url, "given", find), commandClient(url, undefined, async () => ["old"])])
    await expect(refused.status("a")).rejects.toMatchObject({ fix: expect.stringContaining("SYNCFLOW_HTTP_TOKEN") });
});
