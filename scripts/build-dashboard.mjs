// Bundles the dashboard with its libraries, so that the installed package needs none of them.
import { join } from "node:path";
import { build } from "esbuild";
import { drawStatechart } from "./statechart.mjs";

const { chart } = await drawStatechart();

await build({
  absWorkingDir: join(import.meta.dirname, "../src/dashboard"),
  entryPoints: [
    { in: "main.tsx", out: "app" },
    { in: "styles/app.css", out: "app" },
    { in: "index.html", out: "index" },
    { in: "icon.svg", out: "icon" },
  ],
  outdir: "../../dist/dashboard",
  loader: { ".html": "copy", ".svg": "copy" },
  define: { CHART_LAYOUT: JSON.stringify(chart) },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
});
