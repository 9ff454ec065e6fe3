import { createContext, type VNode } from "preact";
import { useContext } from "preact/hooks";
import type { ErrorCode } from "../../domain/error-catalogue.ts";

type Place = readonly [tab: string, words: string];

const DEAD_LETTERS: Place = ["/dead-letters", "See the dead letters"];
const VERIFY: Place = ["/verify", "Go to verify"];
const STRUCTURE: Place = ["/migration", "See the differences"];
const MANAGE: Place = ["/manage", "Edit the definition"];
const TABLES: Place = ["", "See the tables"];

/** The service's fixes name actions, and no front end. These are the tabs that have the controls for them. */
const PLACES: Partial<Record<ErrorCode, Place>> = {
  "control.restored": MANAGE,
  "destination.left-behind": STRUCTURE,
  "destination.structure-refused": STRUCTURE,
  "destination.table-not-empty": MANAGE,
  "destination.too-many-dead-letters": DEAD_LETTERS,
  "pipeline.audit-difference": VERIFY,
  "pipeline.dead-letters-pending": DEAD_LETTERS,
  "pipeline.other-database": TABLES,
  "pipeline.structure-differs": STRUCTURE,
  "pipeline.table-suspended": TABLES,
  "source.binlog-purged": TABLES,
  "source.slot-lost": TABLES,
  "source.written-after-cutover": VERIFY,
};

/** False around a replay's notices. They are about another database, which no tab of the pipeline can mend. */
export const IsAboutPipeline = createContext(true);

/** Shows nothing outside a pipeline's page, or on the tab that it would lead to. */
export function RemedyLink({ code }: { readonly code: ErrorCode }): VNode | null {
  const [page] = /^\/pipelines\/[^/]+/.exec(location.pathname) ?? [];
  const [tab, words] = (useContext(IsAboutPipeline) ? PLACES[code] : undefined) ?? [];
  return page && words && page + tab !== location.pathname ? <a href={page + tab}>{words}</a> : null;
}
