import type { ErrorCode } from "../../domain/error-catalogue.ts";

const STRUCTURE = "syncflow structure ID --sql";
const DEAD_LETTERS = "syncflow dlq list ID";

/** The service's fixes name actions, and no front end. These are the command line's words for them. */
export const COMMAND_HINTS: Partial<Record<ErrorCode, string>> = {
  "control.restored": "syncflow apply FILE, or repeat syncflow sync with --store-again",
  "destination.left-behind": STRUCTURE,
  "destination.table-not-empty": "--existing keep or --existing replace, for syncflow sync",
  "destination.sequence-missing": "syncflow start ID --force",
  "destination.structure-refused": STRUCTURE,
  "destination.too-many-dead-letters": DEAD_LETTERS,
  "pipeline.audit-difference": "syncflow verify ID, and --repair to mend the rows",
  "pipeline.cut-over": "--force",
  "pipeline.dead-letters-pending": DEAD_LETTERS,
  "pipeline.not-found": "syncflow status lists the pipelines",
  "pipeline.not-reversible": "leave out --reverse",
  "pipeline.source-written": "syncflow cutover ID --freeze",
  "pipeline.structure-differs": `${STRUCTURE}, or syncflow cutover ID --force`,
  "source.written-after-cutover": "syncflow verify ID, or syncflow delete ID --force",
};
