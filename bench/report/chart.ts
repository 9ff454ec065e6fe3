import { formatCount } from "../../src/lib/counts.ts";
import { Figures } from "../parts/figures.ts";
import type { PartRecord } from "./record.ts";

// The chart has its own background, so that it is legible on both light and dark pages.
const STYLE = `text { font: 13px system-ui, sans-serif; fill: #1f2328 } .head { font-weight: 600 } .ground { fill: #fff }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .ground { fill: #0d1117 } }`;
const SERIES = [
  { name: "syncflow", label: "SyncFlow", colour: "#2f81f7" },
  { name: "native", label: "Native replication", colour: "#8b949e" },
  { name: "debezium", label: "Debezium, capture only", colour: "#d29922" },
];
const [WIDTH, MARGIN, BARS_AT, LONGEST_BAR, LINE] = [720, 16, 190, 440, 21];
const TITLE = "Rows or changes a second (longer is faster)";

/** A group of bars for each workload that ran beside native replication, all on one scale. */
export function drawChart(records: readonly PartRecord[]): string {
  const resultsOf = (name: string): PartRecord["results"] => records.find(({ part }) => part === name)?.results ?? [];
  const raced = [...resultsOf("native"), ...resultsOf("everyday")];
  const figures = new Figures([...raced, ...resultsOf("debezium")]);
  const groups = [...new Set(raced.map(({ workload }) => workload))].map((name) => ({
    name,
    bars: SERIES.map((series) => ({
      ...series,
      rate: figures.median({ name }, series, (run) => run.changes / run.seconds),
    })).filter(({ rate }) => rate > 0),
  }));
  const fastest = Math.max(...groups.flatMap(({ bars }) => bars.map(({ rate }) => rate)));

  let y = MARGIN + 12;
  const marks = [`<text class="head" x="${MARGIN}" y="${y}">${TITLE}</text>`];
  for (const { name, bars } of groups) {
    marks.push(`<text class="head" x="${MARGIN}" y="${(y += LINE + 10)}">${name}</text>`);
    for (const { label, colour, rate } of bars) {
      const length = Math.round((LONGEST_BAR * rate) / fastest);
      marks.push(
        `<text x="${BARS_AT - 8}" y="${(y += LINE)}" text-anchor="end">${label}</text>`,
        `<rect x="${BARS_AT}" y="${y - 12}" width="${length}" height="15" rx="2" fill="${colour}"/>`,
        `<text x="${BARS_AT + length + 6}" y="${y}">${formatCount(rate)}</text>`,
      );
    }
  }
  const size = `width="${WIDTH}" height="${y + MARGIN}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} viewBox="0 0 ${WIDTH} ${y + MARGIN}" role="img">`,
    `<title>${TITLE}</title>`,
    `<style>${STYLE}</style>`,
    `<rect class="ground" ${size} rx="6"/>`,
    ...marks,
    "</svg>\n",
  ].join("\n");
}
