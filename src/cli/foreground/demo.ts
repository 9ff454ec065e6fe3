import { DemoFaults } from "../../demo/faults.ts";
import { demoSettings, startDemoShop } from "../../demo/shop.ts";
import { print, warn } from "../terminal/print.ts";
import { openDemoPipeline } from "./demo-pipeline.ts";
import { Lifetime } from "./lifetime.ts";
import { foregroundSettings, startLocalServer } from "./local-server.ts";
import { monitor } from "./monitor.ts";

const NEWEST_ORDERS = "select * from orders order by id desc limit 5";

export async function demo(config: string | undefined): Promise<void> {
  const settings = demoSettings(await foregroundSettings(config));
  await Lifetime.run(async (lifetime) => {
    print(`Starting the demo's servers in ${settings.dataDir}`);
    const faults = new DemoFaults();
    // The service starts before the shop, because it locks the data folder.
    const { api, dashboard } = await startLocalServer(lifetime, settings, { demo: faults });
    const shop = await lifetime.start(startDemoShop(settings.dataDir, warn));
    await lifetime.start(Promise.resolve(faults.attach(shop)));
    const { id } = shop.pipeline;
    const pipeline = await openDemoPipeline(api, shop.pipeline, settings.dataDir, lifetime.signal);
    const { hash } = new URL(dashboard);
    const curl = hash ? `curl --oauth2-bearer ${hash.replace("#token=", "")}` : "curl";
    print(
      "",
      `SyncFlow is at ${dashboard}`,
      `Open ${api.url}/pipelines/${id}${hash} to watch the pipeline, and to break things with a click.`,
      "",
      "A shop is taking orders, and its database is being mirrored. From another terminal:",
      `  the shop  ${shop.psql.source} -c '${NEWEST_ORDERS}'`,
      `  its copy  ${shop.psql.destination} -c '${NEWEST_ORDERS}'`,
      `  status    ${curl} ${api.url}/api/pipelines/${id}/capture/status`,
      "",
      "Ctrl-C stops everything.",
      "",
    );
    await monitor(api, id, lifetime.signal, { outlastFailure: true });
    // Stop the pipeline before its databases, or it would record an outage.
    await pipeline.stop();
  });
}
