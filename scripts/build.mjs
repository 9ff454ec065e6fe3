// Compiles into an empty dist/, so that a removed source file leaves nothing behind in the package.
import { spawnSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";

process.chdir(join(import.meta.dirname, ".."));
rmSync("dist", { recursive: true, force: true });

const { status } = spawnSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);

await import("./build-client-types.mjs");
await import("./build-dashboard.mjs");

const { bin } = JSON.parse(readFileSync("package.json", "utf8"));
chmodSync(bin.syncflow, 0o755);
