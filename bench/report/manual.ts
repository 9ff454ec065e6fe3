import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { formatCount } from "../../src/lib/counts.ts";
import { PARTS } from "../parts/targets.ts";
import { drawChart } from "./chart.ts";
import { headline } from "./headline.ts";
import { newestBuild, type PartRecord } from "./record.ts";
import { runsTable, type Table, targetsTable } from "./tables.ts";

const ROOT = join(import.meta.dirname, "../../..");
const PAGE = join(ROOT, "docs/reference/performance.md");
const README = join(ROOT, "README.md");
const CHART = "../images/performance.svg";
const STORE = join(ROOT, "bench/results.json");
const VERSION = 1;

/** Puts these parts' figures into the manual and the README, and keeps those of the other parts. */
export async function updateManual(fresh: readonly PartRecord[]): Promise<void> {
  const known = [...fresh, ...(await stored())];
  const records = PARTS.flatMap(({ name }) => known.find(({ part }) => part === name) ?? []);
  const rounded = (_: string, value: unknown): unknown => (typeof value === "number" ? +value.toFixed(4) : value);
  await writeFile(STORE, JSON.stringify({ version: VERSION, records }, rounded));
  // The file is read back, so that new and old figures are rounded in the same way.
  const all = await stored();
  await writePage(all);
  await fillSections(README, { headline: headline(all) });
  await promisify(execFile)(join(ROOT, "node_modules/.bin/oxfmt"), [PAGE, README, STORE], { cwd: ROOT });
}

async function stored(): Promise<PartRecord[]> {
  if (!existsSync(STORE)) return [];
  const { version, records } = JSON.parse(await readFile(STORE, "utf8")) as { version: number; records: PartRecord[] };
  if (version !== VERSION) throw new Error(`${STORE} has version ${version}, not ${VERSION}. Delete it.`);
  return records;
}

/** The figures of an earlier build are set apart, and are never mixed with newer ones in a table or the chart. */
async function writePage(records: readonly PartRecord[]): Promise<void> {
  const newest = newestBuild(records);
  const current = records.filter(({ build }) => build === newest);
  const earlier = records.filter(({ build }) => build !== newest);
  const charted = current.some(({ part }) => part === "native");
  if (charted) {
    const file = join(dirname(PAGE), CHART);
    await mkdir(dirname(file), { recursive: true });
    await writeFile(file, drawChart(current));
  }
  const missing = PARTS.filter(({ name }) => !records.some(({ part }) => part === name)).map(
    ({ name }) => `\`${name}\``,
  );
  const paragraphs = (...texts: (string | false)[]): string => texts.filter(Boolean).join("\n\n");
  await fillSections(PAGE, {
    chart: charted ? `![Each workload's rate, for each contender](${CHART})` : "",
    targets: paragraphs(
      resultTables(current),
      missing.length > 0 && `These parts have no figures here: ${missing.join(", ")}.`,
      earlier.length > 0 &&
        "### Measured on earlier builds\n\nThese parts have not been run since, so their figures may no longer hold.",
      earlier.length > 0 && resultTables(earlier),
    ),
    runs: paragraphs(
      markdown(runsTable(current)),
      earlier.length > 0 && `### On earlier builds\n\n${markdown(runsTable(earlier))}`,
    ),
  });
}

async function fillSections(file: string, sections: Readonly<Record<string, string>>): Promise<void> {
  let page = await readFile(file, "utf8");
  for (const [name, text] of Object.entries(sections)) {
    const [start, end] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
    if (!page.includes(start) || !page.includes(end)) throw new Error(`${file} lacks ${start} or ${end}`);
    page = `${page.slice(0, page.indexOf(start))}${start}\n\n${text}\n\n${page.slice(page.indexOf(end))}`;
  }
  await writeFile(file, page);
}

function resultTables(records: readonly PartRecord[]): string {
  return `${markdown(targetsTable(records).map((row) => row.slice(0, 2)))}\n\n${markdown(originsTable(records))}`;
}

function originsTable(records: readonly PartRecord[]): Table {
  const origins = new Map<string, PartRecord[]>();
  for (const record of records) {
    const key = record.build + record.command + record.machine;
    origins.set(key, [...(origins.get(key) ?? []), record]);
  }
  return [
    ["Parts", "Build", "Command", "Hardware"],
    ...[...origins.values()].map((same) => [
      same.map(({ part }) => part).join(", "),
      same[0]!.build,
      `\`${same[0]!.command}\``,
      same[0]!.machine,
    ]),
  ];
}

function markdown([head = [], ...rows]: Table): string {
  return [head, head.map(() => "---"), ...rows]
    .map((row) => `| ${row.map((cell) => (typeof cell === "number" ? formatCount(cell) : cell)).join(" | ")} |`)
    .join("\n");
}
