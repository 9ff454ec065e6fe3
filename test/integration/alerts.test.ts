import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { addToPath, PROMTOOL } from "../support/programs.ts";

test("the alert rules fire when they should, and only then", async () => {
  await addToPath(PROMTOOL);
  const cases = fileURLToPath(new URL("alerts.cases.yaml", import.meta.url));
  const { stdout } = await promisify(execFile)("promtool", ["test", "rules", cases]);
  expect(stdout).toContain("SUCCESS");
});
