import { writeFile } from "node:fs/promises";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect, credsAuthenticator, nkeys } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { cleanUp, temporaryFolder } from "../../../support/cleanup.ts";
import { openShell } from "../../../support/cli.ts";
import { createMirror, startMirror } from "../../../support/mirror.ts";
import { startOperatorNats } from "../../../support/nats-operator.ts";
import { startNats } from "../../../support/nats.ts";
import { createDatabase } from "../../../support/postgres.ts";
import { startService } from "../../../support/service.ts";

const asSavedOnWindows = (text: string) => `\uFEFF${text.replaceAll("\n", " \r\n")}`;

async function itemsDatabase() {
  const source = await createDatabase();
  await source.sql("create table items (id int primary key); insert into items values (1)");
  return source;
}

test("the queue and a destination log in with .creds files, and the service opens none for a caller", async () => {
  const [source, { url, credentials }, shell] = await Promise.all([itemsDatabase(), startOperatorNats(), openShell()]);
  const [queueFile, own] = [`${shell.folder}/queue.creds`, credentials()];
  await writeFile(queueFile, asSavedOnWindows(credentials()));
  await writeFile(`${shell.folder}/app.creds`, asSavedOnWindows(own), "utf16le");
  const service = await startService({ SYNCFLOW_NATS_URL: url, SYNCFLOW_NATS_CREDENTIALS: queueFile });
  const definition = { id: "hosted", source: { url: source.url }, destination: { url, credentials: "app.creds" } };
  await writeFile(`${shell.folder}/hosted.json`, JSON.stringify(definition));
  const pipeline = service.pipeline("hosted");
  cleanUp(() => service.request("DELETE", `${pipeline.path}?force=true`));
  expect(await shell.run(["apply", "hosted.json", "--start", "--url", service.url])).toMatchObject({ code: 0 });
  await pipeline.catchUp();

  const nats = await connect({ servers: url, authenticator: credsAuthenticator(Buffer.from(own)) });
  cleanUp(() => nats.close());
  expect((await (await jetstreamManager(nats)).streams.info("changes_hosted")).state.messages).toBe(1);
  const { status: _, ...shown } = await pipeline.call("GET");
  expect(shown.destination.credentials).toBe("***");
  const moved = { ...shown, destination: { ...shown.destination, url: "nats://127.0.0.1:1" } };
  expect(await service.call("POST", "/api/plan", moved, 400)).toMatchObject({ code: "pipeline.secret-needed" });

  for (const [given, words] of [
    [undefined, "refused the credentials"],
    [credentials({ exp: 1 }), "refused the credentials"],
    [own.replace(/^(SU.{10})(.)/m, (_, start, letter) => start + (letter === "A" ? "B" : "A")), "is damaged"],
    [queueFile, "does not open a file"],
  ]) {
    const refused = await createMirror(service, source, { url }, { destination: { credentials: given } });
    expect((await refused.call("POST", "/check")).findings).toMatchObject([
      { code: "destination.nats-authentication", message: expect.stringContaining(words!) },
    ]);
  }
  expect(service.logged.join()).not.toMatch(/eyJ|SU[A-Z2-7]{56}/);
});

test("an nkey's seed is enough where the server lists the key", async () => {
  const user = nkeys.createUser();
  const { port } = await startNats({ configuration: `authorization { users: [{ nkey: ${user.getPublicKey()} }] }` });
  const [source, url, file] = [await itemsDatabase(), `nats://127.0.0.1:${port}`, `${await temporaryFolder()}/user.nk`];
  const credentials = `${Buffer.from(user.getSeed()).toString()}\n`;
  await writeFile(file, credentials);
  const service = await startService({ SYNCFLOW_NATS_URL: url, SYNCFLOW_NATS_CREDENTIALS: file });
  const pipeline = await startMirror(service, source, { url }, { destination: { credentials } });
  await pipeline.settle();
  expect(await pipeline.status()).toMatchObject({ eventCount: 1 });
});
