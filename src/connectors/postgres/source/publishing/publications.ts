import type { Finding } from "../../../../domain/errors.ts";
import { isOutbox } from "../../../../domain/outbox.ts";
import type { PipelineIdentity, SourceDefinition } from "../../../../domain/pipeline.ts";
import type { NeedsEveryChange } from "../../../../domain/source.ts";
import type { TableName } from "../../../../domain/table-name.ts";
import { chunksOf } from "../../../../lib/chunks.ts";
import type { Connection } from "../../connection.ts";
import { lacksIdentity } from "../../identity-queries.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import type { Server } from "../../server.ts";
import { readBirthNames } from "../catalog/birth-names.ts";
import { LOCKED_OR_CHANGED, readRelations, type Relation } from "../catalog/relations.ts";
import { type PublishingRules, type TableTree, hasIdentity } from "../catalog/tables.ts";
import { ownObjectName } from "../slot.ts";
import { identityFindings } from "./identity-checks.ts";
import { canPublishRoot } from "./partitions.ts";
import { isInStream, whyNotCapturable } from "./table-checks.ts";
import { TableSelection } from "./table-selection.ts";
import { findPartialPublications, readUserPublication } from "./user-publication.ts";

/** This is longer than `deadlock_timeout`, after which an autovacuum that blocks us is cancelled. */
const LOCK_TIMEOUT = "2s";
const RETRY_LOCK_TIMEOUT = "10ms";
const TABLES_PER_STATEMENT = 200;
const REVISION = "SyncFlow revision ";

/** Which tables can be captured, and what the publications lack for that. */
export interface PublicationPlan {
  /** The selected tables that can be captured. */
  readonly trees: readonly TableTree[];
  readonly rules: PublishingRules;
  readonly findings: readonly Finding[];
  /** What would make the publications list exactly those tables. */
  readonly alterations: readonly Alteration[];
  /** The OIDs of the relations that those would add. */
  readonly unlisted: readonly number[];
}

interface Alteration {
  readonly publication: string;
  readonly verb: "add" | "drop";
  readonly tables: readonly Relation[];
}

/**
 * The pipeline's two publications, or the one that the user named, which is never altered.
 *
 * Publishing the updates and deletes of a table without a replica identity makes them fail in the application. So until
 * it has one, it goes into the second publication, which takes only inserts and truncates. Partitions are listed one by
 * one, because each has its own replica identity. partitions.ts says when their root is listed too.
 */
export class Publications {
  readonly names: readonly string[];
  /** The OIDs of the tables that this process has found unlisted, and so listed. Partitions are not among them. */
  readonly #addedTables = new Set<number>();
  readonly selection: TableSelection;

  constructor(
    pipeline: PipelineIdentity,
    private readonly definition: SourceDefinition,
    private readonly needsEveryChange: NeedsEveryChange = () => false,
  ) {
    const own = ownObjectName(pipeline);
    this.names = definition.publication ? [definition.publication] : [own, `${own}_inserts`];
    this.selection = new TableSelection(definition);
  }

  async create(connection: Connection, { version }: Server): Promise<void> {
    const generated = version >= 180_000 ? ", publish_generated_columns = stored" : "";
    for (const name of await this.missing(connection)) {
      const operations = name === this.names[0] ? "insert, update, delete, truncate" : "insert, truncate";
      await connection.script(`create publication ${identifier(name)} with (publish = '${operations}'${generated})`);
    }
  }

  /** pg_upgrade keeps the publications as an older server made them, without the generated columns. */
  async publishGenerated(connection: Connection, { version }: Server): Promise<void> {
    if (version < 180_000 || this.definition.publication) return;
    const outdated = "select pubname from pg_publication where pubname = any ($1) and pubgencols <> 's'";
    for (const name of await connection.column(outdated, [this.names]))
      await connection.script(`alter publication ${identifier(name)} set (publish_generated_columns = stored)`);
  }

  /** The publications that SyncFlow has yet to create. */
  async missing(connection: Connection): Promise<string[]> {
    if (this.definition.publication) return [];
    const existing = await connection.column("select pubname from pg_publication");
    return this.names.filter((name) => !existing.includes(name));
  }

  /** The publications' OIDs. They reveal one that was dropped, even if its name is in use again. */
  fingerprint(connection: Connection): Promise<string> {
    const oids = `select oid from pg_publication where pubname in (${this.names.map(literal).join()}) order by 1`;
    return connection.value(`select array(${oids})::text`);
  }

  /** The revision that is noted in the comment of our main publication, or 0. */
  async revision(connection: Connection): Promise<number> {
    const comments = "select obj_description(oid, 'pg_publication') from pg_publication where pubname = $1";
    const [comment] = await connection.column<string | null>(comments, [this.names[0]]);
    return !this.definition.publication && comment?.startsWith(REVISION) ? Number(comment.slice(REVISION.length)) : 0;
  }

  /** Only its owner may comment on it. An edit can bring another user, who can read it all the same. */
  async noteRevision(connection: Connection, revision: number): Promise<void> {
    if (this.definition.publication || (await this.revision(connection)) >= revision) return;
    const owned = "select from pg_publication where pubname = $1 and pg_has_role(pubowner, 'usage')";
    if (!(await connection.findsRows(owned, [this.names[0]]))) return;
    await connection.script(`comment on publication ${identifier(this.names[0]!)} is ${literal(REVISION + revision)}`);
  }

  /** Whether our main publication lists a table that has lost its replica identity, so its UPDATE and DELETE fail. */
  async blocksWrites(connection: Connection): Promise<boolean> {
    if (this.definition.publication) return false;
    return connection.findsRows(`
      with recursive published (oid) as (
        select prrelid from pg_publication p join pg_publication_rel on prpubid = p.oid
        where pubname = ${literal(this.names[0]!)}
        union
        select c.oid from published join pg_inherits on inhparent = published.oid
          join pg_class c on c.oid = inhrelid and relispartition)
      select from published join pg_class c using (oid) where ${lacksIdentity("c")} limit 1`);
  }

  /** Whether a relation that no cut has shown can only have been published as a partition of a listed root. */
  onlyByRoot(oid: number): boolean {
    return !this.definition.publication && !this.#addedTables.has(oid);
  }

  isOutbox(table: TableName): boolean {
    return isOutbox(this.definition, table);
  }

  sendsWholeRows(table: TableName): boolean {
    return this.definition.wholeRows === true && !this.isOutbox(table);
  }

  async drop(connection: Connection): Promise<void> {
    if (!this.definition.publication)
      await connection.script(`drop publication if exists ${this.names.map(identifier).join()}`);
  }

  /** Runs the plan's alterations. One whose table is locked or gone is skipped, and shows up in the next plan. */
  async apply(connection: Connection, { alterations }: PublicationPlan): Promise<void> {
    const alter = ({ publication, verb, tables }: Alteration, timeout: string): Promise<boolean> => {
      const names = tables.map((table) => `only ${qualified(table)}`).join();
      const statement = `alter publication ${identifier(publication)} ${verb} table ${names}`;
      return connection.attempt(`set local lock_timeout = '${timeout}'; ${statement}`, ...LOCKED_OR_CHANGED);
    };
    for (const alteration of alterations) {
      if ((await alter(alteration, LOCK_TIMEOUT)) || alteration.tables.length === 1) continue;
      // One table's lock must not keep the others out.
      for (const table of alteration.tables) await alter({ ...alteration, tables: [table] }, RETRY_LOCK_TIMEOUT);
    }
  }

  /** Changes nothing. With `only`, it looks at just the table with that OID. */
  async plan(connection: Connection, server: Server, only?: readonly number[]): Promise<PublicationPlan> {
    const relations = await readRelations(connection, only);
    const { publication } = this.definition;
    const userPublication = publication ? await readUserPublication(connection, publication) : null;
    const rules: PublishingRules = {
      version: server.version,
      logsGenerated: userPublication?.logsGenerated ?? server.version >= 180_000,
      publications: this.names,
      listing: (leaf) => (userPublication ? 0 : (leaf.listings[this.#publicationFor(leaf, rules)] ?? 0)),
    };
    const findings: Finding[] = [];
    const trees: TableTree[] = [];
    // A table that is asked for by its OID is not matched against the patterns, since it may have been renamed.
    const selection = only === undefined ? this.selection : new TableSelection({ url: "", tables: ["*"] });
    if (only === undefined) {
      const birthNames = await readBirthNames(connection, selection.created(server.identity, relations));
      selection.observe(server.identity, relations, birthNames);
    }
    findings.push(...selection.warnings(relations));
    for (const tree of selection.select(relations)) {
      const refusal = whyNotCapturable(tree, server, userPublication);
      findings.push(...(refusal ? [refusal] : identityFindings(tree, rules, server, this.definition)));
      if (!refusal || isInStream(tree, userPublication, rules)) trees.push(tree);
    }
    const insertsSuffice = trees.length > 0 && trees.every(({ table }) => this.isOutbox(table));
    if (only === undefined)
      findings.push(...(await findPartialPublications(connection, this.names, trees, insertsSuffice)));
    const alterations = userPublication ? [] : this.#alterations(relations, trees, rules);
    const unlisted = alterations.flatMap(({ verb, tables }) => (verb === "add" ? tables.map(({ oid }) => oid) : []));
    return { trees, rules, findings, alterations, unlisted };
  }

  #publicationFor(leaf: Relation, rules: PublishingRules): string {
    return this.names[hasIdentity(leaf, rules) ? 0 : 1]!;
  }

  #alterations(relations: readonly Relation[], trees: readonly TableTree[], rules: PublishingRules): Alteration[] {
    const wanted = new Map(
      trees.flatMap(({ leaves }) => leaves.map((leaf) => [leaf.oid, this.#publicationFor(leaf, rules)])),
    );
    for (const tree of trees) {
      const { table } = tree;
      const isListed = this.names.some((name) => name in table.listings);
      if (!isListed && table.kind !== "p") this.#addedTables.add(table.oid);
      // Only a run knows which tables need every change, so a root that one has listed stays.
      if ((isListed || this.needsEveryChange(table)) && canPublishRoot(tree, rules))
        wanted.set(table.oid, this.names[0]!);
      // Publishing only its inserts asks nothing of a later partition.
      else if (table.kind === "p" && table.owned && this.isOutbox(table)) wanted.set(table.oid, this.names[1]!);
    }
    const removals: Alteration[] = [];
    const additions: Alteration[] = [];
    for (const name of this.names) {
      const unwanted = relations.filter(({ oid, listings }) => name in listings && wanted.get(oid) !== name);
      const missing = relations.filter(({ oid, listings }) => !(name in listings) && wanted.get(oid) === name);
      // Tables are dropped one by one, so that a lock on one does not leave another's UPDATE failing.
      for (const table of unwanted)
        if (table.owned) removals.push({ publication: name, verb: "drop", tables: [table] });
      for (const tables of chunksOf(missing, TABLES_PER_STATEMENT))
        additions.push({ publication: name, verb: "add", tables });
    }
    return [...removals, ...additions];
  }
}
