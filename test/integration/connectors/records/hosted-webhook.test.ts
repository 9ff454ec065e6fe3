import { expect, test } from "vitest";
import { createAuthority } from "../../../support/certificates.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { spawnService, startService } from "../../../support/service.ts";
import { startTinyproxy } from "../../../support/tinyproxy.ts";
import { startReceiver } from "../../../support/webhook.ts";

const authority = await createAuthority();
const expired = await authority.issue("IP:127.0.0.1", 0);
const trusted = await authority.issue("IP:127.0.0.1");

async function itemsDatabase() {
  const source = await createDatabase();
  await source.sql("create table items (id int primary key); insert into items values (1)");
  return source;
}

async function errorsOf(service, source, url: string) {
  const { findings } = await (await createMirror(service, source, { url }, {})).call("POST", "/check");
  return findings.filter(({ level }) => level === "error").map(({ message, fix }) => `${message} ${fix}`);
}

test("headers are sent, never shown, and kept through an edit only for the same server", async () => {
  const [source, receiver, other] = await Promise.all([itemsDatabase(), startReceiver(), startReceiver()]);
  const service = await startService();
  const headers = { Authorization: "Bearer hush/1", "X-Tenant": "hush2" };
  const pipeline = await startMirror(service, source, receiver, { destination: { headers } });
  await pipeline.settle();
  await pipeline.command("stop");
  const { status: _, ...shown } = await pipeline.call("GET");
  expect(shown.destination.headers).toEqual({ Authorization: "***", "X-Tenant": "***" });
  expect(await pipeline.call("POST", "/diff", shown)).toMatchObject({ changed: false });

  const moved = { ...shown, destination: { ...shown.destination, url: other.url } };
  expect(await pipeline.call("PUT", "", moved, 400)).toMatchObject({ code: "pipeline.secret-needed" });
  expect(await service.call("POST", "/api/plan", moved, 400)).toMatchObject({ code: "pipeline.secret-needed" });
  const edited = {
    ...shown,
    destination: { ...shown.destination, headers: { authorization: "***", "X-Tenant": "hush3" } },
  };
  const replies = [await service.call("POST", "/api/plan", edited), await pipeline.call("PUT", "", edited)];

  receiver.answer = ({ headers }) => ({ status: 400, body: `${JSON.stringify(headers)} bad token hush/1` });
  await source.sql("insert into items values (2)");
  await pipeline.command("start");
  await pipeline.catchUp();
  expect(receiver.offered[0].headers).toMatchObject({ authorization: "Bearer hush/1", "x-tenant": "hush2" });
  expect(receiver.offered.at(-1)!.headers).toMatchObject({ authorization: "Bearer hush/1", "x-tenant": "hush3" });
  const deadLetters = await pipeline.items("/dead-letters");
  expect(deadLetters[0].error.message).toContain("bad token ***");
  expect(JSON.stringify([replies, deadLetters, await pipeline.items("/history"), service.logged])).not.toContain(
    "hush",
  );
});

test("HTTPS works with a private authority, and each fault of a certificate is named", async () => {
  const source = await itemsDatabase();
  const service = await spawnService({ NODE_EXTRA_CA_CERTS: authority.file });
  const receiver = await startReceiver(trusted);
  await (await startMirror(service, source, receiver)).settle();
  expect(receiver.accepted).toHaveLength(1);

  const faults = [
    [await authority.issue("DNS:other.test"), "is not for 127.0.0.1"],
    [await (await createAuthority()).issue("IP:127.0.0.1"), "NODE_EXTRA_CA_CERTS"],
    [undefined, "TLS handshake failed"],
    [expired, "has expired"],
  ] as const;
  for (const [certificate, words] of faults) {
    const url = (await startReceiver(certificate)).url.replace("http:", "https:");
    await expect.poll(() => errorsOf(service, source, url)).toEqual([expect.stringContaining(words)]);
  }
});

test("posts, the check and the probe go through the proxy, except to the hosts in NO_PROXY", async () => {
  const [source, proxy] = await Promise.all([itemsDatabase(), startTinyproxy("me", "hush")]);
  const [secure, plain, direct] = await Promise.all([startReceiver(trusted), startReceiver(), startReceiver()]);
  const hostOf = ({ url }) => new URL(url).host;
  const service = await spawnService({
    NODE_EXTRA_CA_CERTS: authority.file,
    SYNCFLOW_RUNTIME_BREAKER_FAILURE_THRESHOLD: "1",
    HTTPS_PROXY: `http://me:hush@${proxy.address}`,
    http_proxy: `me:hush@${proxy.address}`,
    NO_PROXY: `example.test, ${hostOf(direct)}`,
  });
  const pipelines = await Promise.all([secure, plain, direct].map((each) => startMirror(service, source, each)));
  for (const pipeline of pipelines) await pipeline.settle();
  secure.answer = () => 503;
  await source.sql("insert into items values (2)");
  await pipelines[0].reaches({ error: { code: "destination.webhook-unavailable" } });
  secure.answer = () => 204;
  for (const pipeline of pipelines) await pipeline.settle();

  for (const receiver of [secure, plain, direct]) {
    expect(receiver.distinct()).toHaveLength(2);
    expect(receiver.offered[0].headers).not.toHaveProperty("proxy-authorization");
  }
  expect(proxy.log().split(`CONNECT ${hostOf(secure)}`).length - 1).toBe(secure.connections);
  expect(proxy.log()).toContain(`POST ${plain.url}`);
  expect(proxy.log()).not.toContain(hostOf(direct));
  const wrongName = await startReceiver(await authority.issue("DNS:localhost"));
  expect(await errorsOf(service, source, wrongName.url)).toEqual([expect.stringContaining("is not for 127.0.0.1")]);

  await service.kill();
  await service.start({ HTTPS_PROXY: `http://me:hush-not@${proxy.address}`, http_proxy: proxy.address });
  await source.sql("insert into items values (3)");
  for (const [index, variable] of ["HTTPS_PROXY", "http_proxy"].entries()) {
    const error = {
      code: "destination.webhook-unreachable",
      fix: expect.stringContaining(`password@ into ${variable}`),
    };
    await pipelines[index].reaches({ error });
    expect((await pipelines[index].call("POST", "/check")).findings).toMatchObject([error]);
  }
  expect(service.output()).not.toContain("hush");
});
