import type { ErrorCode } from "../../../../domain/error-catalogue.ts";
import { type Finding, finding } from "../../../../domain/errors.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import { identifier, qualified } from "../../quote.ts";
import type { Server } from "../../server.ts";
import type { Relation } from "../catalog/relations.ts";
import { type PublishingRules, type TableTree, canBeRead } from "../catalog/tables.ts";
import type { UserPublication } from "./user-publication.ts";

/** What is in the way of capturing a selected table. Null if nothing is. */
export function whyNotCapturable(
  tree: TableTree,
  { user }: Server,
  publication: UserPublication | null,
): Finding | null {
  const { table, leaves } = tree;
  for (const leaf of leaves) {
    const name = qualified(leaf);
    const refuse = (level: Finding["level"], code: ErrorCode, reason: string, fix: string): Finding => {
      const effect =
        level === "warning" ? "is not captured" : canBeRead(leaf) ? "cannot be published" : "cannot be copied";
      const subject = leaf === table ? "it" : `its partition ${formatTableName(leaf)}`;
      const message = `${formatTableName(table)} ${effect}: ${subject} ${reason}.`;
      return finding(level, code, table, message, `${fix} Or list it in source.exclude.`);
    };
    if (!leaf.logged || leaf.kind === "f")
      return refuse("warning", "source.unlogged-table", "is not written to the WAL", `ALTER TABLE ${name} SET LOGGED;`);
    if (publication && !covers(publication, table, leaf)) {
      const fix = `ALTER PUBLICATION ${identifier(publication.name)} ADD TABLE ${name};`;
      return refuse("warning", "source.table-unpublished", `is not in the publication ${publication.name}`, fix);
    }
    if (!publication && !leaf.owned) {
      const fix = `ALTER TABLE ${name} OWNER TO ${user}; or grant ${user} the owner's role.`;
      return refuse("error", "source.privilege", `is not owned by ${user}, and only its owner may publish it`, fix);
    }
    if (!leaf.readable) {
      const fix = `GRANT USAGE ON SCHEMA ${identifier(leaf.schema)} TO ${user}; GRANT SELECT ON ${name} TO ${user};`;
      return refuse("error", "source.privilege", `cannot be read by ${user}`, fix);
    }
    if (leaf.hidesRows) {
      const fix = `ALTER ROLE ${user} BYPASSRLS;`;
      return refuse("error", "source.row-security", `has row-level security that would hide rows from ${user}`, fix);
    }
  }
  return null;
}

/** Whether the stream has the table's changes. It goes on having them after our user has lost its rights to the table. */
export function isInStream(
  { table, leaves }: TableTree,
  publication: UserPublication | null,
  rules: PublishingRules,
): boolean {
  if (leaves.some(({ logged, kind }) => !logged || kind === "f")) return false;
  if (publication) return leaves.every((leaf) => covers(publication, table, leaf));
  const isListed = (leaf: Relation): boolean => rules.listing(leaf) !== 0;
  return leaves.some(isListed) && leaves.every((leaf) => leaf.owned || isListed(leaf));
}

function covers({ tables }: UserPublication, table: Relation, leaf: Relation): boolean {
  return tables.includes(leaf.oid) || tables.includes(table.oid);
}
