import { exec } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { openShell } from "../support/cli.ts";
import { until } from "../support/until.ts";

test("the demo's new orders arrive in its copy, in a second run too", { timeout: 300_000 }, async () => {
  const shell = await openShell({ embedded: true });
  for (let run = 0; run < 2; run++) {
    const demo = shell.start(["demo"]);
    const [, shop, copy] = await demo.prints(/the shop +(.*) -c .*\n +its copy +(.*) -c /);
    const newestOrder = async (psql?: string) =>
      Number((await promisify(exec)(`${psql} -XAtc 'select max(id) from orders'`)).stdout);
    const placed = await newestOrder(shop);
    await until("a later order to arrive", async () => (await newestOrder(copy)) > placed);
    await demo.prints(/streaming: /);
    expect(await demo.stop("SIGINT")).toMatchObject({ code: 0 });
  }
});
