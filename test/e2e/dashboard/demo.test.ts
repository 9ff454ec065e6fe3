import { test } from "vitest";
import { openShell } from "../../support/cli.ts";
import { sharedDashboard } from "../../support/dashboard.ts";

const dashboard = sharedDashboard();

test("the demo's buttons open the breaker, throttle capture and make a dead letter", { timeout: 300_000 }, async () => {
  const demo = (await openShell({ embedded: true })).start(["demo"]);
  const [, url] = await demo.prints(/Open (\S+) to watch/);
  const { press, follow, shows, lit } = await dashboard.open(url);
  await lit("running.capture.live.streaming");

  await press("Take the destination down");
  await lit("running.breaker.open");
  await lit("running.capture.suspended");
  await press("Bring the destination back");
  await lit("running.capture.live.streaming");

  await press("Slow it down");
  await lit("running.backpressure.throttled");
  await press("End the slowdown");
  await lit("running.backpressure.flowing");

  await press("Send a bad row");
  await follow("Dead letters");
  await shows("mispriced lamp");
  await press("Drop the constraint");
  await press("Replay");
  await shows("1 dead letter replayed");
  await shows("No pending dead letters");
});
