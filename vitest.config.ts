import { defineConfig } from "vitest/config";
import { SlowestFirst } from "./test/support/sequencer.ts";

const common = {
  // Generous, because a loaded machine is slow and no test asserts on time.
  testTimeout: 120_000,
  hookTimeout: 300_000,
  expect: { poll: { timeout: 60_000 } },
  // A worker runs one file after another, since a new process would spend seconds on loading and compiling again.
  isolate: false,
};

export default defineConfig({
  test: {
    // One more than the smallest machine has cores, since many tests wait for a timer.
    maxWorkers: 3,
    teardownTimeout: 60_000,
    sequence: { sequencer: SlowestFirst },
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/unit/**/*.test.ts"],
          setupFiles: "test/support/unit-setup.ts",
          ...common,
        },
      },
      {
        test: {
          name: "servers",
          include: ["test/{contract,integration,e2e,chaos}/**/*.test.ts"],
          globalSetup: "test/support/shared-servers.ts",
          setupFiles: "test/support/file-setup.ts",
          ...common,
        },
      },
    ],
  },
});
