import type { VNode } from "preact";
import type { ErrorCode } from "../../domain/error-catalogue.ts";

type Place = readonly [tab: string, words: string];

const DEAD_LETTERS: Place = ["/dead-letters", "See the dead letters"];
const VERIFY: Place = ["/verify", "Go to verify"];
const STRUCTURE: Place = ["/migration", "See the differences"];
const TABLES: Place = ["", "See the tables"];

/** The service's fixes name actions, and no front end. These are the tabs that have the controls for them. */
const PLACES: Partial<Record<ErrorCode, Place>> = {
  "control.restored": ["/manage", "Edit the definition"],
  "destination.left-behind": STRUCTURE,
  "destination.structure-refused": STRUCTURE,
  "destination.table-not-empty": ["/manage", "Edit the definition"],
  "destination.too-many-dead-letters": DEAD_LETTERS,
  "pipeline.audit-difference": VERIFY,
  "pipeline.dead-letters-pending": DEAD_LETTERS,
  "pipeline.structure-differs": STRUCTURE,
  "pipeline.table-suspended": TABLES,
  "source.binlog-purged": TABLES,
  "source.slot-lost": TABLES,
  "source.written-after-cutover": VERIFY,
};

/** Shows nothing outside a pipeline's page, or on the tab that it would lead to. */
export function RemedyLink({ code }: { readonly code: ErrorCode }): VNode | null {
  const [page] = /^\/pipelines\/[^/]+/.exec(location.pathname) ?? [];
  const [tab, words] = PLACES[code] ?? [];
  return page && words && page + tab !== location.pathname ? <a href={page + tab}>{words}</a> : null;
}
