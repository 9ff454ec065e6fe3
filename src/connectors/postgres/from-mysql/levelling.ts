import { type Finding, finding, FlowError } from "../../../domain/errors.ts";
import type { MysqlStructure } from "../../../domain/mysql-structure.ts";
import type { LevelOptions, LevelOutcome, StructureStage } from "../../../domain/structure.ts";
import { FAULTS } from "../../common/sql/error-policy.ts";
import type { Connection } from "../connection.ts";
import { briefly, isLockTimeout } from "../destination/ddl/ddl-locks.ts";
import { hasState } from "../errors.ts";
import { qualified } from "../quote.ts";
import { refusalOf, type Workers } from "../structure/build/workers.ts";
import { type CarriedPart, CarriedParts } from "./carried-parts.ts";
import { guarding } from "./cascade-guards.ts";
import { type Compared, compareStructure, type Comparison, digestOf } from "./comparison.ts";
import type { PartKind } from "./part.ts";
import { idOf, readPresent } from "./present.ts";
import { dropping, making, nameOf, renaming, reportOn } from "./report.ts";

/** Each step builds on what the earlier ones made. */
const STEPS: readonly (readonly [StructureStage, readonly PartKind[]])[] = [
  ["indexes", ["column type"]],
  ["indexes", ["index"]],
  ["constraints", ["not null", "default", "check"]],
  ["constraints", ["counter", "trigger", "comment", "column comment", "index comment"]],
  ["constraints", ["foreign key"]],
];

/** The rows do not fit, or Postgres has no such thing: a mismatch of types, no unique key, or an unstable expression. */
const DOES_NOT_FIT = ["22", "23", "54", "0A", "42804", "42830", "42846", "42883", "42P17", "42704"];

const idFor = ({ part, relation }: Compared): string => idOf({ ...part, relation });

/** One go at making the destination's tables what the source's are. */
export class Levelling {
  readonly #records: CarriedParts;
  /** By `idOf`, for each part that was tried: what it lacks, or null. */
  readonly #shortfalls = new Map<string, string | null>();
  readonly #refusals = new Map<string, Finding>();
  #latest: Comparison | null = null;

  constructor(
    private readonly workers: Workers,
    private readonly instance: string,
    private readonly structure: MysqlStructure,
  ) {
    this.#records = new CarriedParts(workers.main, instance);
  }

  async run({ matchesRows, revalidates = false, entered }: LevelOptions): Promise<LevelOutcome> {
    const { main } = this.workers;
    await this.#records.takeLiftedKeys();
    const first = await compareStructure(main, this.instance, this.structure, true);
    // If it is refused, the columns keep their types, and the report says so.
    if (first.extension) await this.#try([first.extension]);
    else this.#latest = first;

    // The second round finds free the names that the first gave up, and restores what went with a part that it replaced.
    for (let round = 0; round < 2; round++) {
      this.#refusals.clear();
      if (matchesRows) await this.#clearAway();
      for (const [stage, kinds] of STEPS) {
        const due = (await this.#comparison()).parts.filter(
          (each) => kinds.includes(each.part.kind) && this.#isDue(each, revalidates),
        );
        if (due.length === 0 || (!matchesRows && !kinds.includes("index"))) continue;
        entered(stage);
        await this.#make(due, kinds[0]!);
      }
    }
    const comparison = await this.#comparison();
    await this.#guardChildren(comparison);
    await this.#recordLevel(comparison);
    return { items: reportOn(comparison).items, warnings: [...this.#refusals.values()], stale: [] };
  }

  async #comparison(): Promise<Comparison> {
    return (this.#latest ??= await compareStructure(this.workers.main, this.instance, this.structure, false));
  }

  #isDue(each: Compared, revalidates: boolean): boolean {
    const { state, part, relation } = each;
    // Postgres checks no key for a replica's writes, and MySQL can let in an orphan.
    const isUnchecked = state === "level" && part.kind === "foreign key" && this.workers.isReplica;
    // What fell short before is tried once more, since the rows may have been mended.
    if (state === "short" || (revalidates && isUnchecked)) return !this.#shortfalls.has(idFor(each));
    return relation !== 0 && (state === "missing" || state === "different");
  }

  async #clearAway(): Promise<void> {
    const comparison = await this.#comparison();
    const misnamed = comparison.parts.filter(({ state }) => state === "misnamed");
    for (const present of comparison.extra) {
      const error = await this.#try(dropping(present, comparison));
      if (error)
        this.#refused(idOf(present), `the removal of the ${present.kind} ${present.name} of ${present.table}`, error);
    }
    await this.#records.save(misnamed.map(untried));
    for (const each of misnamed) {
      const error = await this.#try([renaming(each)]);
      if (error) this.#refused(idFor(each), `the ${each.part.kind} ${nameOf(each)}`, error);
    }
    await this.#records.forget(comparison.outdated);
  }

  async #make(due: readonly Compared[], kind: PartKind): Promise<void> {
    const { workers } = this;
    const comparison = await this.#comparison();
    // They are recorded first, so that no crash leaves a part that the writer may not lift.
    await this.#records.save(due.filter(({ record }) => !record).map(untried));
    if (kind === "foreign key") await this.#guardChildren(comparison);

    const jobs = (kind === "index" ? due.map((each) => [each]) : byTable(due))
      .toSorted((a, b) => sizeOf(b[0]!, comparison) - sizeOf(a[0]!, comparison))
      .map((parts) => (connection: Connection) => this.#makeTogether(parts, comparison, connection));
    // These lock the tables at both ends of a key, so that two of them could wait for each other.
    if (kind === "foreign key" || kind === "column type") for (const job of jobs) await job(workers.main);
    else await workers.share(jobs);

    const made = await readPresent(
      workers.main,
      due.map(({ relation }) => relation),
    );
    const printed = new Map(made.map((each) => [idOf(each), each.printed]));
    const outcomes = due.flatMap((each): CarriedPart[] => {
      const shortfall = this.#shortfalls.get(idFor(each));
      if (shortfall === undefined) return [];
      return [{ ...untried(each), wanted: digestOf(each.part), printed: printed.get(idFor(each)) ?? null, shortfall }];
    });
    await this.#records.save(outcomes);
  }

  /** The parts of one table share a transaction, and a scan of its rows where they can. */
  async #makeTogether(parts: readonly Compared[], comparison: Comparison, connection: Connection): Promise<void> {
    const fresh = parts.filter(({ state }) => state === "missing");
    const table = qualified(parts[0]!.part.table.target);
    const clauses = fresh.flatMap(({ part }) => part.forms[0].clause ?? []);
    const statements = [
      ...fresh.flatMap((each) =>
        making(each, each.part.forms[0], comparison).slice(0, each.part.forms[0].clause ? -1 : undefined),
      ),
      ...(clauses.length > 0 ? [`alter table ${table} ${clauses.join(", ")}`] : []),
    ];
    const done = fresh.length > 1 && !(await this.#try(statements, connection)) ? fresh : [];
    for (const each of done) this.#shortfalls.set(idFor(each), each.part.forms[0].shortfall ?? null);
    for (const each of parts) if (!done.includes(each)) await this.#makeOne(each, comparison, connection);
  }

  async #makeOne(each: Compared, comparison: Comparison, connection: Connection): Promise<void> {
    const { part, state, present, record } = each;
    const settle = (shortfall: string | null): void => void this.#shortfalls.set(idFor(each), shortfall);
    for (const form of part.forms) {
      if (state === "short" && form.shortfall === record!.shortfall) return settle(form.shortfall);
      const error = await this.#try(making(each, form, comparison), connection);
      if (!error) return settle(form.shortfall ?? null);
      if (!hasState(error, ...DOES_NOT_FIT))
        return this.#refused(idFor(each), `the ${part.kind} ${nameOf(each)}`, error);
    }
    // What has its name is an earlier rule, which the source no longer has.
    if (present && record) await this.#try(dropping(present, comparison), connection);
    settle(part.lacking);
  }

  async #guardChildren({ parts }: Comparison): Promise<void> {
    if (this.workers.isReplica) return;
    const children = parts.filter(
      ({ part }) =>
        part.kind === "foreign key" &&
        part.table.foreignKeys.some(({ onDelete, onUpdate }) => onDelete !== "restrict" || onUpdate !== "restrict"),
    );
    for (const statements of await guarding(
      this.workers.main,
      this.instance,
      children.map(({ relation }) => relation),
    )) {
      const error = await this.#try([statements]);
      if (error) throw error;
    }
  }

  /** A part that was there already is the pipeline's from now on, and needs no trial the next time. */
  async #recordLevel({ parts }: Comparison): Promise<void> {
    const outcomes = parts.flatMap((each): CarriedPart[] => {
      const { part, state, present, record } = each;
      const isKnown = record?.wanted === digestOf(part) && record.printed === present?.printed && !record.shortfall;
      return state === "level" && !isKnown
        ? [{ ...untried(each), wanted: digestOf(part), printed: present!.printed }]
        : [];
    });
    await this.#records.save(outcomes);
  }

  /** One transaction. Resolves to the server's refusal, if there is one. It gives way to the tables' readers. */
  async #try(statements: readonly string[], connection = this.workers.main): Promise<FlowError | null> {
    this.#latest = null;
    return refusalOf(connection.runAll(briefly(statements))).catch((error: unknown) => {
      if (!isLockTimeout(error)) throw error;
      const message = "a session at the destination holds a table that is to get an index or a constraint.";
      throw new FlowError("destination.contention", message, FAULTS.contention.fix);
    });
  }

  #refused(id: string, what: string, { message }: FlowError): void {
    const fix =
      "Remove the cause. A comparison of the structures gives the statement, and each catch-up tries it again.";
    this.#refusals.set(
      id,
      finding("warning", "destination.structure-refused", null, `${what} was refused: ${message}`, fix),
    );
  }
}

function untried({ part: { kind, name }, relation }: Compared): CarriedPart {
  return { relation, kind, name, wanted: null, printed: null, shortfall: null };
}

function byTable(parts: readonly Compared[]): Compared[][] {
  const groups = new Map<number, Compared[]>();
  for (const each of parts) if (!groups.get(each.relation)?.push(each)) groups.set(each.relation, [each]);
  return [...groups.values()];
}

function sizeOf({ part }: Compared, { layouts }: Comparison): number {
  return layouts.get(part.table)!.estimatedRows;
}
