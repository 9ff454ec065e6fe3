import { defineConfig } from "vitest/config";

// Generous, because a loaded machine is slow and no test asserts on time.
const timeouts = { testTimeout: 120_000, hookTimeout: 300_000 };

export default defineConfig({
  test: {
    // One more than the smallest machine has cores, since many tests wait for a timer.
    maxWorkers: 3,
    teardownTimeout: 60_000,
    projects: [
      { test: { name: "unit", include: ["test/unit/**/*.test.ts"], ...timeouts } },
      {
        test: {
          name: "servers",
          include: ["test/{contract,integration,e2e,chaos}/**/*.test.ts"],
          globalSetup: "test/support/shared-servers.ts",
          setupFiles: "test/support/file-setup.ts",
          ...timeouts,
        },
      },
    ],
  },
});
