import { test } from "vitest";
import { launchBrowser, openPage } from "../../support/browser.ts";
import { openShell } from "../../support/cli.ts";

test(
  "the demo's buttons cause their faults, and it stays paused or stopped through a restart",
  { timeout: 300_000 },
  async () => {
    const [shell, browser] = await Promise.all([openShell({ embedded: true }), launchBrowser()]);
    /** Every start uses the same folder, and so finds the pipeline of the last one. */
    async function openDemo() {
      const demo = shell.start(["demo"]);
      const [, url] = await demo.prints(/Open (\S+) to watch/);
      return { ...(await openPage(browser, url)), end: () => demo.stop("SIGINT") };
    }
    let demo = await openDemo();
    const { page, press, follow, shows, lit } = demo;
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
    await Promise.all([page.waitForResponse(/drop-constraint/), press("Drop the constraint")]);
    await press("Replay");
    await shows("1 dead letter replayed");
    await shows("No pending dead letters");

    await follow("Overview");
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
  },
);
