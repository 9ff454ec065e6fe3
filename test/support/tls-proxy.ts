import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { request } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import { runCommand } from "../../src/embedded/command.ts";
import { cleanUp, temporaryFolder } from "./cleanup.ts";

/** Serves `target` over TLS on loopback, with the headers of the manual's nginx. Its certificate is self-signed. */
export async function startTlsProxy(target: string): Promise<string> {
  const file = `${await temporaryFolder()}/proxy.pem`;
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", `${file}.key`];
  await runCommand("openssl", ["req", "-x509", ...key, "-subj", "/CN=localhost", "-out", file]);
  const server = createServer({ key: await readFile(`${file}.key`), cert: await readFile(file) }, (asked, answer) => {
    const headers = { ...asked.headers, host: new URL(target).host, "x-forwarded-host": asked.headers.host };
    const passed = request(target + asked.url, { method: asked.method, headers }, (reply) =>
      pipeline(reply, answer.writeHead(reply.statusCode!, reply.headers), () => {}),
    );
    asked.pipe(
      passed.on("error", () => (answer.headersSent ? answer.destroy() : answer.writeHead(502).end("Bad Gateway"))),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => (server.close(), server.closeAllConnections()));
  return `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
