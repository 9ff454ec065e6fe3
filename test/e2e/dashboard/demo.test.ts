import { beforeAll, test } from "vitest";
import { openShell } from "../../support/cli.ts";
import { sharedDashboard } from "../../support/dashboard.ts";

const dashboard = sharedDashboard();
let shell: Awaited<ReturnType<typeof openShell>>;

beforeAll(async () => {
  shell = await openShell({ embedded: true });
});

/** Every start uses the same folder, and so finds the pipeline of the last one. */
async function openDemo() {
  const demo = shell.start(["demo"]);
  const [, url] = await demo.prints(/Open (\S+) to watch/);
  return { ...(await dashboard.open(url)), end: () => demo.stop("SIGINT") };
}

test("the demo's buttons open the breaker, throttle capture and make a dead letter", { timeout: 300_000 }, async () => {
  const { press, follow, shows, lit, end } = await openDemo();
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
  await end();
});

test("the demo stays paused, and then stopped, through a restart", { timeout: 300_000 }, async () => {
  let demo = await openDemo();
  await demo.lit("running.capture.live.streaming");
  for (const [command, state] of [
    ["Pause", "paused"],
    ["Stop", "stopped"],
  ]) {
    await demo.press(command);
    await demo.lit(state);
    await demo.end();
    demo = await openDemo();
    await demo.lit(state);
  }
});
