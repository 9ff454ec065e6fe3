import { connectorFor } from "../../connectors/registry.ts";
import type { StructureItem } from "../../domain/structure.ts";
import { counted } from "../../lib/counts.ts";
import { REDACTED, redactUrl } from "../../lib/url.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { table } from "../terminal/table.ts";

const STEPS = {
  check: "Checking both databases",
  structure: "Making types, tables and functions",
  rows: "Copying the rows",
  indexes: "Building indexes",
  constraints: "Adding constraints and triggers",
  statistics: "Analyzing",
  views: "Filling materialized views",
  verifying: "Verifying every row",
} as const;
type Step = keyof typeof STEPS;
const ORDER = Object.keys(STEPS) as Step[];

const MOST_ITEMS = 40;

/** Names each step once, in order. A step that ended between two looks at the status is still named. */
export class Steps {
  #named = 0;

  upTo(step: Step): string[] {
    const from = this.#named;
    this.#named = Math.max(from, ORDER.indexOf(step) + 1);
    return ORDER.slice(from, this.#named).map((each, index) => `[${from + index + 1}/${ORDER.length}] ${STEPS[each]}`);
  }

  readonly announce = ({ migration }: StatusReply): string[] => {
    const stage = migration?.stage === "following" ? "views" : migration?.stage;
    return stage && stage in STEPS ? this.upTo(stage as Step) : [];
  };
}

/** What a person must still do in the new database. `footer` tells where their text is. */
export function leftOverLines(items: readonly StructureItem[], footer: string): string[] {
  if (items.length === 0) return ["The whole structure is carried."];
  const rows = items.slice(0, MOST_ITEMS).map(({ state, kind, name }) => [`  ${state}`, kind, name]);
  return [
    `The new database differs in ${counted(items.length, "object")}:`,
    ...table(rows),
    ...(items.length > MOST_ITEMS ? [`  and ${items.length - MOST_ITEMS} more`] : []),
    footer,
  ];
}

export function unfreezeLines(name: "old" | "new", url: string): string[] {
  // Where the environment cannot give the password, the mark stays, and the command asks for it.
  const shown = connectorFor(url)?.withOwnPassword ? redactUrl(url).replace(`:${REDACTED}@`, "@") : redactUrl(url);
  return [
    `The ${name} database is frozen: it refuses writes. To lift the freeze:`,
    `  syncflow unfreeze ${quoted(shown)}`,
  ];
}

/** A client command for the service that runs in this process. Its address may carry a token after a `#`. */
export function clientLine(words: string, address: string): string {
  return `  syncflow ${words} --url ${quoted(address)}`;
}

function quoted(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
