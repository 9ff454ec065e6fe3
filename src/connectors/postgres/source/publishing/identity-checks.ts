import { type Finding, finding } from "../../../../domain/errors.ts";
import { isOutbox } from "../../../../domain/outbox.ts";
import type { SourceDefinition } from "../../../../domain/pipeline.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { qualified } from "../../quote.ts";
import type { Server } from "../../server.ts";
import type { Relation } from "../catalog/relations.ts";
import { hasIdentity, identityFindsRows, type PublishingRules, type TableTree } from "../catalog/tables.ts";

/** Tells of each table or partition whose updates and deletes cannot be captured as it is now. */
export function identityFindings(
  tree: TableTree,
  rules: PublishingRules,
  server: Server,
  definition: SourceDefinition,
): Finding[] {
  if (isOutbox(definition, tree.table)) return [];
  return tree.leaves.flatMap((leaf) => {
    if (lacksWholeRows(tree, leaf, rules, definition)) return wholeRowsFinding(leaf, server);
    if (isIdentified(tree, leaf, rules)) return [];
    const name = formatTableName(leaf);
    const statement = setFull(leaf);
    const lacks = (level: Finding["level"], rest: string, fix: string): Finding =>
      finding(level, "source.no-replica-identity", leaf, `${name} has no usable replica identity${rest}`, fix);

    if (getsIdentity(tree, leaf, rules, server, definition)) {
      const message = `${name} needs REPLICA IDENTITY FULL, and SyncFlow waits for its lock. Its updates and deletes arrive by a copy after that.`;
      return finding(
        "warning",
        "source.identity-waiting",
        leaf,
        message,
        `End the long transaction that uses the table, or run: ${statement}`,
      );
    }
    if (hasIdentity(leaf, rules)) {
      const message = `the replica identity of ${name} does not identify a row of ${formatTableName(tree.table)}, so every update or delete causes the table to be copied again.`;
      return finding("warning", "source.identity-unusable", tree.table, message, statement);
    }
    const remedy = canBeFull(leaf, rules) ? `Give it a primary key, or: ${statement}` : "Give it a primary key.";
    if (definition.keyless === "insert-only")
      return lacks("warning", ", so only its inserts and truncates are captured.", remedy);
    const obstacle = canBeFull(leaf, rules)
      ? `${server.user} may not set one, which takes owning the table and CREATE on the database`
      : "FULL cannot serve as one, because a generated column is not published";
    const fix = `${remedy} If it is only ever appended to, set source.keyless to insert-only.`;
    return lacks("error", `, and ${obstacle}.`, fix);
  });
}

function wholeRowsFinding(leaf: Relation, server: Server): Finding {
  const needs = `${formatTableName(leaf)} can hold large values, so plain records need REPLICA IDENTITY FULL`;
  if (mayAlter(leaf, server)) {
    const message = `${needs}, and SyncFlow waits for its lock. Until then, a row whose update leaves one out is read again.`;
    const fix = `End the long transaction that uses the table, or run: ${setFull(leaf)}`;
    return finding("warning", "source.whole-rows-waiting", leaf, message, fix);
  }
  const message = `${needs}. ${server.user} may not set it, which takes owning the table and CREATE on the database.`;
  return finding("error", "source.no-replica-identity", leaf, message, setFull(leaf));
}

/** Whether SyncFlow is to set REPLICA IDENTITY FULL on the leaf, for either reason. */
export function getsFull(
  tree: TableTree,
  leaf: Relation,
  rules: PublishingRules,
  server: Server,
  definition: SourceDefinition,
): boolean {
  const forWholeRows = lacksWholeRows(tree, leaf, rules, definition) && mayAlter(leaf, server);
  return forWholeRows || getsIdentity(tree, leaf, rules, server, definition);
}

/** Whether it is to do so because the leaf's updates and deletes cannot be captured otherwise. */
export function getsIdentity(
  tree: TableTree,
  leaf: Relation,
  rules: PublishingRules,
  server: Server,
  definition: SourceDefinition,
): boolean {
  if (isOutbox(definition, tree.table)) return false;
  const permitted = definition.keyless !== "insert-only" && mayAlter(leaf, server);
  return permitted && !isIdentified(tree, leaf, rules) && canBeFull(leaf, rules);
}

/** Whether the pipeline would miss FULL, if the leaf had the default identity again. */
export function reliesOnFull(
  tree: TableTree,
  leaf: Relation,
  rules: PublishingRules,
  definition: SourceDefinition,
): boolean {
  const without = { ...leaf, identity: "d" } as const;
  return !isIdentified(tree, without, rules) || lacksWholeRows(tree, without, rules, definition);
}

/**
 * An update leaves out an unchanged value that lies in the TOAST table, unless the old row is logged. Where FULL would do
 * harm, this is false too, and the flow reads such rows again.
 */
function lacksWholeRows(
  tree: TableTree,
  leaf: Relation,
  rules: PublishingRules,
  definition: SourceDefinition,
): boolean {
  const { table } = tree;
  if (!definition.wholeRows || leaf.toast === 0 || leaf.identity === "f" || isOutbox(definition, table)) return false;
  // Under FULL, nothing tells any more that the identity's index was the table's key.
  const losesKey = leaf === table && leaf.identity === "i" && !hasIdentity({ ...leaf, identity: "d" }, rules);
  return isIdentified(tree, leaf, rules) && !losesKey && !fullBlocksWrites(tree, leaf, rules);
}

/** Whether the leaf's FULL makes Postgres refuse its updates and deletes, and its key would do in its place. */
export function mustLoseFull(tree: TableTree, leaf: Relation, rules: PublishingRules): boolean {
  const hasKey = isIdentified(tree, { ...leaf, identity: "d" }, rules);
  return leaf.identity === "f" && hasKey && fullBlocksWrites(tree, leaf, rules);
}

function fullBlocksWrites({ table }: TableTree, leaf: Relation, rules: PublishingRules): boolean {
  return leaf.publishedInPart || table.publishedInPart || !canBeFull(leaf, rules);
}

function mayAlter({ owned }: Relation, { mayCreate }: Server): boolean {
  return owned && mayCreate;
}

function setFull(leaf: Relation): string {
  return `ALTER TABLE ${qualified(leaf)} REPLICA IDENTITY FULL;`;
}

function isIdentified(tree: TableTree, leaf: Relation, rules: PublishingRules): boolean {
  return hasIdentity(leaf, rules) && identityFindsRows(tree, leaf, rules);
}

function canBeFull(leaf: Relation, rules: PublishingRules): boolean {
  return hasIdentity({ ...leaf, identity: "f" }, rules);
}
