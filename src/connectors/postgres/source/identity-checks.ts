import { type Finding, finding } from "../../../domain/errors.ts";
import { isOutbox } from "../../../domain/outbox.ts";
import type { SourceDefinition } from "../../../domain/pipeline.ts";
import { formatTableName } from "../../../domain/table-name.ts";
import { qualified } from "../quote.ts";
import type { Server } from "../server.ts";
import type { Relation } from "./catalog.ts";
import { hasIdentity, identityFindsRows, type PublishingRules, type TableTree } from "./tables.ts";

/** Tells of each table or partition whose updates and deletes cannot be captured as it is now. */
export function identityFindings(
  tree: TableTree,
  rules: PublishingRules,
  server: Server,
  definition: SourceDefinition,
): Finding[] {
  if (isOutbox(definition, tree.table)) return [];
  return tree.leaves.flatMap((leaf) => {
    if (isIdentified(tree, leaf, rules)) return [];
    const name = formatTableName(leaf);
    const statement = `ALTER TABLE ${qualified(leaf)} REPLICA IDENTITY FULL;`;
    const lacks = (level: Finding["level"], rest: string, fix: string): Finding =>
      finding(level, "source.no-replica-identity", leaf, `${name} has no usable replica identity${rest}`, fix);

    if (getsFull(tree, leaf, rules, server, definition)) {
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

/** Whether SyncFlow is to set REPLICA IDENTITY FULL on the leaf. */
export function getsFull(
  tree: TableTree,
  leaf: Relation,
  rules: PublishingRules,
  { mayCreate }: Server,
  definition: SourceDefinition,
): boolean {
  if (isOutbox(definition, tree.table)) return false;
  const permitted = definition.keyless !== "insert-only" && leaf.owned && mayCreate;
  return permitted && !isIdentified(tree, leaf, rules) && canBeFull(leaf, rules);
}

function isIdentified(tree: TableTree, leaf: Relation, rules: PublishingRules): boolean {
  return hasIdentity(leaf, rules) && identityFindsRows(tree, leaf, rules);
}

function canBeFull(leaf: Relation, rules: PublishingRules): boolean {
  return hasIdentity({ ...leaf, identity: "f" }, rules);
}
