import { type Finding, finding, FlowError } from "../../../../domain/errors.ts";
import type {
  LevelOptions,
  LevelOutcome,
  SourceStructure,
  StructureBuilder,
  StructureSource,
  StructureStage,
  UncarriedData,
} from "../../../../domain/structure.ts";
import type { TableName } from "../../../../domain/table-name.ts";
import { withScope } from "../../../../lib/signals.ts";
import { Connection } from "../../connection.ts";
import { LiftedIndexes } from "../../destination/ddl/lifted-indexes.ts";
import { identifyOwnPublished } from "../../destination/ddl/published.ts";
import { qualified } from "../../quote.ts";
import { analyzeTables, refreshViews } from "../data/derived.ts";
import { carryLargeObjects, type Ends, largeObjectsOf } from "../data/large-objects.ts";
import { tablesWithDanglingNames } from "../data/named-objects.ts";
import { carryExtensionRows, carryUnloggedTables } from "../data/rows.ts";
import { DestinationReader } from "../destination-reader.ts";
import { Ledger, usingSourcePath } from "../ledger.ts";
import type { Comparison } from "../plan/comparison.ts";
import { differencesOf } from "../plan/differences.ts";
import { creating, type Plan, staleTables, type Step } from "../plan/plan.ts";
import { renames } from "../plan/renames.ts";
import { subjectOf } from "../plan/report.ts";
import { creation } from "../plan/statements.ts";
import { isIndex } from "../read/structure.ts";
import type { DumpedStructure, PostgresStructureSource } from "../source.ts";
import type { MirrorWriter } from "../writing/mirror-writer.ts";
import { EarlyIndexes } from "./early-indexes.ts";
import { build } from "./indexes.ts";
import { matchesOf } from "./matches.ts";
import { liftIndexes, restoreIndexes, type Unrestored } from "./prepared-indexes.ts";
import { refusalOf, Workers, type WorkersParts } from "./workers.ts";

/** Some differences show only once others are mended, such as the name of a new NOT NULL. */
const MOST_ROUNDS = 4;

export interface BuilderParts extends WorkersParts {
  readonly writer: MirrorWriter;
  /** Large objects that the destination had before may be overwritten. */
  readonly replacesObjects: boolean;
  readonly liftsIndexes: boolean;
}

/** Builds, in one Postgres, the structure that pg_dump has read from another. */
export class DumpedStructureBuilder implements StructureBuilder {
  readonly #reader: DestinationReader;
  /** The tables that have got an index or a statistics object since they were analyzed. */
  readonly #unanalyzed = new Set<string>();
  #hasCarriedObjects = false;
  /** Set from `prepare` until the first levelling, unless the ends differ in more than what follows the rows. */
  #early: EarlyIndexes | null = null;

  constructor(private readonly parts: BuilderParts) {
    this.#reader = new DestinationReader(parts.options, parts.own.pipeline.instance);
  }

  get disturbed(): boolean {
    return this.parts.writer.disturbed;
  }

  async readAhead(source: StructureSource, destinationVersion: number, signal: AbortSignal): Promise<void> {
    await this.#reader.read(await (source as PostgresStructureSource).program(destinationVersion, signal));
  }

  prepare(structure: SourceStructure): Promise<void> {
    const dumped = structure as DumpedStructure;
    return this.#withWorkers(async (workers, ledger) => {
      await this.#followSearchPath(dumped, workers, ledger);
      const comparison = await this.#reader.compare(dumped);
      const steps = differencesOf(comparison).flatMap(({ entry, mend }) =>
        mend === "create" && !entry.afterRows ? creating(entry) : [],
      );
      await workers.run(steps);
      const prepared = await this.#learn(dumped, steps, workers, ledger);
      // The first refusal is the likely cause of the others.
      const refusals = [...workers.refusals.values()];
      const table = refusals.find(({ step }) => step.entry.kind === "TABLE");
      const cause = refusals.find(({ step }) => table?.step.entry.needs.includes(step.entry)) ?? table;
      if (cause) throw FlowError.of(refused(cause.step, cause.error), "fatal");
      const [lacking] = await this.#withEnds(dumped, workers, (ends) => carryExtensionRows(ends, "needed by rows"));
      if (lacking) throw lacking.error;
      if (this.parts.liftsIndexes)
        await liftIndexes(workers, this.parts.own.pipeline.instance, sharedIndexes(prepared));
      const { labels, reshaping, building } = await this.#reader.plan(prepared);
      if (labels.length + reshaping.length === 0) this.#early = new EarlyIndexes(this.parts, prepared, building);
    });
  }

  async indexEarly(copied: AsyncIterable<TableName>): Promise<void> {
    await this.#early?.run(copied);
  }

  level(structure: SourceStructure, options: LevelOptions): Promise<LevelOutcome> {
    const dumped = structure as DumpedStructure;
    return this.#withWorkers(async (workers, ledger) => {
      await this.#followSearchPath(dumped, workers, ledger);
      if (options.recopied) await ledger.keepOnly("stale", []);
      try {
        const unrestored = await restoreIndexes(workers, this.parts.own.pipeline.instance, options.entered);
        const { comparison, plan } = await this.#level(dumped, options, workers, ledger);
        const { items } = await this.#reader.report(dumped, comparison, plan);
        const left = new Set([...plan.labels, ...plan.reshaping, ...plan.building].map(({ entry }) => entry.key));
        const warnings = [...workers.refusals].flatMap(([key, { step, error }]) =>
          left.has(key) ? refused(step, error) : [],
        );
        for (const each of unrestored) {
          if (options.matchesRows && isSuperseded(each, comparison))
            await workers.main.script(
              new LiftedIndexes(workers.main, this.parts.own.pipeline.instance).forgetting(each.index),
            );
          else warnings.push(each.warning);
        }
        await this.#noteDanglingNames(workers, ledger);
        const stale = Array.from(await ledger.notes("stale"), (note) => JSON.parse(note) as TableName);
        this.parts.writer.levelled();
        return { items, warnings, stale };
      } finally {
        this.parts.writer.forgetCatalog();
      }
    });
  }

  fill(
    structure: SourceStructure,
    entered: (stage: StructureStage) => void,
    caughtUp: () => Promise<void>,
  ): Promise<void> {
    const dumped = structure as DumpedStructure;
    return this.#withWorkers(async (workers, ledger) => {
      await analyzeTables(workers, dumped, this.#unanalyzed, entered);
      this.#unanalyzed.clear();
      // A cutover does both again, and reports what is refused. Doing them now leaves it less to do.
      await this.#withEnds(dumped, workers, async (ends) => {
        await refreshViews(ends, dumped, ledger, async () => {
          entered("views");
          await caughtUp();
        });
        if (!this.#hasCarriedObjects) await refusalOf(this.#carryLargeObjects(ends, dumped, ledger));
        this.#hasCarriedObjects = true;
      });
    });
  }

  carryUnlogged(structure: SourceStructure): Promise<UncarriedData[]> {
    const dumped = structure as DumpedStructure;
    return this.#withWorkers((workers, ledger) =>
      this.#withEnds(dumped, workers, async (ends) => [
        ...(await carryExtensionRows(ends, "all")),
        ...(await carryUnloggedTables(ends, dumped)),
        ...(await this.#carryLargeObjects(ends, dumped, ledger)),
        ...(await refreshViews(ends, dumped, ledger, async () => {})),
      ]),
    );
  }

  async #level(dumped: DumpedStructure, options: LevelOptions, workers: Workers, ledger: Ledger) {
    const { instance } = this.parts.own.pipeline;
    const tried = new Set<string>();
    let mayReshape = options.matchesRows;
    if (mayReshape) await ledger.forgetLiftedKeys();
    const early = await this.#endEarlyIndexes(dumped, mayReshape, workers);
    let comparison = early?.comparison ?? (await this.#reader.compare(dumped));
    for (let round = 1; ; round++) {
      const renaming = renames(comparison);
      for (const statement of renaming) await refusalOf(workers.main.script(statement));
      if (renaming.length > 0) comparison = await this.#reader.compare(dumped);

      const plan = await this.#reader.plan(comparison);
      const { labels, reshaping, building } = mayReshape ? plan : onlyMissingIndexes(plan);
      const steps = [...labels, ...reshaping, ...building];
      if (round > MOST_ROUNDS || steps.every(({ sql }) => tried.has(sql))) {
        if (round === 1) await this.#learn(dumped, [], workers, ledger);
        await identifyOwnPublished(workers.main, instance);
        return { comparison, plan };
      }
      // A plan from before the rows may be out of date, so what it leaves undone gets another try.
      const begun = round === 1 ? early?.begun : undefined;
      if (!begun) for (const { sql } of steps) tried.add(sql);
      workers.refusals.clear();
      await ledger.replace("carried", comparison.origins.notes());
      const stale = mayReshape ? staleTables(comparison, plan, !workers.isReplica) : [];
      await ledger.add(
        "stale",
        stale.map((table) => JSON.stringify(table)),
      );
      if (reshaping.length > 0) await ledger.add("reshaped", [""]);
      for (const step of labels) await workers.run([step]);
      const isReshaped = await workers.runTogether(reshaping);
      const built = isReshaped ? building : onlyMissingIndexes(plan).building;
      mayReshape &&= isReshaped;
      await build(workers, built, options.entered, begun);
      for (const { entry } of built)
        if (entry.host?.relation && (entry.kind === "INDEX" || entry.kind === "STATISTICS"))
          this.#unanalyzed.add(qualified(entry.host.relation));
      comparison = await this.#learn(dumped, isReshaped ? steps : built, workers, ledger);
    }
  }

  /** Resolves to them if the first round can go on from there. That saves a run of pg_dump, and the build under way. */
  async #endEarlyIndexes(
    { structure }: DumpedStructure,
    matchesRows: boolean,
    { main }: Workers,
  ): Promise<EarlyIndexes | null> {
    const early = this.#early;
    this.#early = null;
    early?.stop();
    if (!early?.begun.size) return null;
    if (matchesRows && early.comparison.source === structure && !(await early.findsOtherIndexes(main))) return early;
    await early.giveUp();
    return null;
  }

  async #noteDanglingNames({ main }: Workers, ledger: Ledger): Promise<void> {
    if ((await ledger.notes("reshaped")).size === 0) return;
    const tables = await tablesWithDanglingNames(main, this.parts.own.pipeline.instance);
    await ledger.add(
      "stale",
      tables.map((table) => JSON.stringify(table)),
    );
    await ledger.keepOnly("reshaped", []);
  }

  /** Notes what the steps have carried, and how the destination prints it. */
  async #learn(dumped: DumpedStructure, steps: readonly Step[], workers: Workers, ledger: Ledger): Promise<Comparison> {
    const comparison = await this.#reader.compare(dumped);
    const { destination } = comparison;
    const done = new Set(
      steps.flatMap(({ entry }) => (entry.kind === "CHECK CONSTRAINT" && entry.host ? [entry, entry.host] : entry)),
    );
    const matches = [...done].flatMap((entry) => {
      const [wanted, present] = [comparison.wantedAs(entry), destination.get(entry.key)];
      return wanted && present && !workers.refusals.has(entry.key) ? matchesOf(wanted, present) : [];
    });
    await ledger.add("match", matches);
    const made = steps.flatMap(({ entry, sql }) => {
      const isMade = entry.kind === "TABLE" && sql === creation(entry) && !workers.refusals.has(entry.key);
      return (isMade ? destination.get(entry.key)?.oid.toString() : undefined) ?? [];
    });
    await ledger.add("made", made);
    await ledger.replace("carried", comparison.origins.notes());
    return this.#reader.compare(dumped);
  }

  /** A connection that is opened later finds the path by itself. */
  async #followSearchPath({ searchPath }: DumpedStructure, workers: Workers, ledger: Ledger): Promise<void> {
    await ledger.replace("path", [searchPath]);
    await workers.main.script(usingSourcePath(this.parts.own.pipeline.instance));
    await this.parts.writer.followSearchPath();
  }

  async #carryLargeObjects(ends: Ends, dumped: DumpedStructure, ledger: Ledger): Promise<UncarriedData[]> {
    const oids = await largeObjectsOf(ends.source, dumped);
    return carryLargeObjects(ends, oids, ledger, this.parts.replacesObjects);
  }

  #withWorkers<Result>(work: (workers: Workers, ledger: Ledger) => Promise<Result>): Promise<Result> {
    return Workers.use(this.parts, async (workers) => {
      const ledger = new Ledger(workers.main, this.parts.own.pipeline.instance);
      await ledger.ensure();
      return work(workers, ledger);
    });
  }

  #withEnds<Result>(dumped: DumpedStructure, workers: Workers, work: (ends: Ends) => Promise<Result>): Promise<Result> {
    return withScope(async (signal) => {
      const source = await Connection.open({ ...dumped.source, setUp: "set search_path = pg_catalog", signal });
      return work({ source, destination: workers.main });
    }, this.parts.options.signal);
  }
}

/** The OIDs of the destination's indexes that the source has in the same form, so that its rows fit them. */
function sharedIndexes({ wanted, destination, same }: Comparison): number[] {
  return wanted.filter(isIndex).flatMap(({ key, create, host }) => {
    const present = destination.get(key);
    return host?.kind === "TABLE" && present && same(create, present.create) ? (present.part?.index ?? []) : [];
  });
}

/** The source has dropped or replaced the index since, and the table has followed it. */
function isSuperseded({ index }: Unrestored, comparison: Comparison): boolean {
  const table = comparison.destination.entryOf({ oid: index.relation });
  const isMissing = comparison.missing.some(({ host, part }) => host?.key === table?.key && part?.name === index.name);
  return !table || (comparison.wantedAs(table) !== undefined && !isMissing);
}

/** All that is safe while the rows may be of another moment than the structure. */
function onlyMissingIndexes({ differences, reshaping, building }: Plan): Omit<Plan, "differences"> {
  const missing = new Set(differences.flatMap(({ entry, mend }) => (mend === "create" ? entry : [])));
  const made = new Set(reshaping.flatMap(({ entry, role }) => (role ? entry : [])));
  const isSafe = ({ entry }: Step): boolean =>
    (isIndex(entry) || entry.kind === "INDEX ATTACH") &&
    missing.has(entry) &&
    !entry.needs.some((needed) => made.has(needed));
  return { labels: [], reshaping: [], building: building.filter(isSafe) };
}

function refused({ entry }: Step, error: FlowError): Finding {
  const { kind, name } = subjectOf(entry);
  return finding(
    "warning",
    "destination.structure-refused",
    null,
    `the ${kind} ${name} cannot be made as the source has it: ${error.message}`,
    "Remove the cause, or have a role with more rights run the statement, which a comparison of the structures gives.",
  );
}
