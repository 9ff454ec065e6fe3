import { Failure } from "../../client/failure.ts";
import { withOwnPasswords } from "../../connectors/registry.ts";
import { reverseIdOf } from "../../domain/cutover.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { counted } from "../../lib/counts.ts";
import type { StatusReply } from "../../protocol/status.ts";
import { FAILED } from "../failure.ts";
import { applyAndStart, findPipeline, type StoredPipeline } from "../stored-pipeline.ts";
import { findingLines, print, warn } from "../terminal/print.ts";
import { verdictLines, verifyConclusion } from "../verify-text.ts";
import { catchUp } from "./catch-up.ts";
import { warnOfCutover } from "./cutover-warnings.ts";
import { Lifetime } from "./lifetime.ts";
import { foregroundSettings, type LocalServer, startLocalServer } from "./local-server.ts";
import { printDifferences, reportStructure, runVerify } from "./migration-reports.ts";
import { clientLine, Steps, unfreezeLines } from "./migration-text.ts";
import { monitor } from "./monitor.ts";
import { headingLines, nothingToRelease, release, stopAndExplain, storeGivenUrls } from "./own-pipeline.ts";
import { mergeWithStored, type SyncChoices, syncDefinition } from "./sync-definition.ts";

export interface MigrateOptions extends SyncChoices {
  readonly config?: string;
  readonly cutover?: boolean;
  readonly freeze: boolean;
  readonly reverse?: boolean;
  readonly timeout?: number;
  readonly release?: boolean;
  readonly force?: boolean;
  readonly storeAgain?: boolean;
}

export async function migrate(source: string, destination: string, options: MigrateOptions): Promise<void> {
  const given = await withOwnPasswords(syncDefinition(source, destination, { ...options, structure: "full" }));
  const settings = await foregroundSettings(options.config);
  let migration: Migration | undefined;
  const finished = await Lifetime.run(async (lifetime) => {
    const server = await startLocalServer(lifetime, settings, { only: given.id });
    migration = new Migration(server, given, options, settings.dataDir, lifetime.signal);
    await (options.release ? migration.release() : migration.run());
  });
  if (!finished && (options.release || (options.cutover && !migration?.moved))) process.exitCode = FAILED;
}

/** It keeps no state of its own. The two pipelines tell how far an earlier run of the command got. */
class Migration {
  /** The cutover is over, and the first pipeline is released. */
  moved = false;
  readonly #steps = new Steps();
  readonly #printed = new Set<string>();

  constructor(
    private readonly server: LocalServer,
    private readonly given: PipelineDefinition,
    private readonly options: MigrateOptions,
    private readonly dataDir: string,
    private readonly signal: AbortSignal,
  ) {}

  async run(): Promise<void> {
    const { server, given } = this;
    const stored = await findPipeline(server.api, given.id);
    if (stored && (await this.#status(given)).cutOver) {
      print(`Resuming ${given.id}, which was cut over.`);
      await storeGivenUrls(server.api, given, stored);
      await this.#finish(given);
    } else if (stored || !(await this.#findReverse())) {
      await this.#copyAndCutOver(stored);
      await this.#finish(given);
    }
    this.moved = true;
    const reverse = await this.#findReverse();
    if (reverse) await this.#runReverse(reverse);
  }

  async release(): Promise<void> {
    const { server, given, options } = this;
    const [stored, reverse] = [await findPipeline(server.api, given.id), await this.#findReverse()];
    if (!stored && !reverse) throw nothingToRelease(given.id);
    const remove = async (pipeline: PipelineDefinition, found: StoredPipeline): Promise<void> => {
      await storeGivenUrls(server.api, pipeline, found);
      await release(server.api, pipeline, { finish: true, force: options.force });
    };
    if (stored) await remove(given, stored);
    // The first delete undoes a cutover that was interrupted, and that removes its reverse.
    const left = await this.#findReverse();
    if (left) await remove(this.#reverseOf(left), left);
  }

  /** Resolves once the cutover is stored, by this command or by another. */
  async #copyAndCutOver(stored: StoredPipeline | null): Promise<void> {
    const { server, given, options, signal } = this;
    const { api, dashboard } = server;
    const definition = mergeWithStored(given, stored?.definition);
    print(...headingLines(definition, stored !== null), `  status  ${dashboard}`, ...this.#steps.upTo("check"));
    let exists = stored !== null;
    try {
      await applyAndStart(api, definition, stored, signal, options.storeAgain);
      exists = true;
      if (!stored) await warnOfCutover(server, definition, options, signal);
      const display = { announce: this.#steps.announce, printed: this.#printed };
      await catchUp(api, given.id, undefined, signal, display);
      await this.#watch(
        given,
        ({ migration, cutOver }) => migration?.stage === "following" || cutOver !== null,
        display,
      );
      const isEqual = await this.#verify();
      await reportStructure(server, given.id, this.dataDir, signal);
      if (options.cutover && !isEqual) throw copyDiffers();
      await (options.cutover ? this.#cutOver() : this.#follow(isEqual));
    } catch (error) {
      if (exists || signal.aborted) await stopAndExplain(api, given);
      if ((await this.#status(given).catch(() => null))?.cutOver)
        warn("The cutover is stored already. Run this command again to finish it, before you move the application.");
      throw error;
    }
  }

  async #verify(): Promise<boolean> {
    const { server, given, signal } = this;
    print(...this.#steps.upTo("verifying"));
    const report = await runVerify(server, given.id);
    signal.throwIfAborted();
    print(...report.tables.flatMap(verdictLines), verifyConclusion(given.id, report));
    return report.ok;
  }

  async #cutOver(): Promise<void> {
    const { server, given, signal } = this;
    const { freeze, reverse, timeout } = this.options;
    // The cutover's own catch-up has a time limit, and the application has gone on writing during the verify.
    await catchUp(server.api, given.id, undefined, signal, { printed: this.#printed });
    print(freeze ? "Cutting over: the old database's writes stop now" : "Cutting over");
    const request = { freeze, reverse, timeout: timeout === undefined ? timeout : `${timeout}ms`, signal };
    const { sequences, sequencesSet, warnings } = await server.api.cutover(given.id, request);
    const unseen = warnings.filter(({ code, table }) => !this.#printed.has(`${code} ${table}`));
    for (const { code, table } of unseen) this.#printed.add(`${code} ${table}`);
    warn(...unseen.flatMap(findingLines));
    print(`${sequencesSet} of ${counted(sequences.length, "sequence")} set.`);
  }

  async #follow(isEqual: boolean): Promise<void> {
    const { server, given, options } = this;
    const { id } = given;
    const reverse = options.reverse ? " --reverse" : "";
    if (isEqual)
      print(
        "Ready to cut over. Changes are followed until then. From another terminal:",
        clientLine(`cutover ${id}${options.freeze ? " --freeze" : ""}${reverse}`, server.dashboard),
        "Or press Ctrl-C, and add --cutover to this command, which verifies once more.",
      );
    else
      print(
        "Not ready to cut over. Changes are followed meanwhile. From another terminal:",
        clientLine(`verify ${id} --repair`, server.dashboard),
      );
    await this.#watch(given, ({ cutOver }) => cutOver !== null);
  }

  /** For either direction, once its cutover is stored. All is said before the release, after which nothing could resume. */
  async #finish(pipeline: PipelineDefinition): Promise<void> {
    const { server, options } = this;
    const [from, to] = pipeline.reverses ? (["new", "old"] as const) : (["old", "new"] as const);
    await this.#watch(pipeline, ({ migration }) => migration?.stage !== "cutting-over");
    const { migration } = await this.#status(pipeline);
    if (migration?.stage !== "returned") print(`Cut over. Point the application at the ${to} database.`);
    if (migration?.frozen) print(...unfreezeLines(from, pipeline.source.url));
    try {
      await release(server.api, pipeline, { finish: true, force: options.force });
    } catch (error) {
      if (error instanceof Failure && error.code === "source.written-after-cutover")
        await printDifferences(server, pipeline.id);
      throw error;
    }
    print(`SyncFlow no longer watches the ${from} database for late writes.`);
  }

  async #runReverse(stored: StoredPipeline): Promise<void> {
    const { server, signal } = this;
    const { api, dashboard } = server;
    const reverse = this.#reverseOf(stored);
    if ((await this.#status(reverse)).cutOver) await storeGivenUrls(api, reverse, stored);
    else
      try {
        await applyAndStart(api, reverse, stored, signal);
        print(
          `The way back runs as ${reverse.id}, and keeps the old database current. To go back, from another terminal:`,
          clientLine(`cutover ${reverse.id} --freeze`, dashboard),
          "Ctrl-C stops it; the same command continues from there.",
        );
        await this.#watch(reverse, ({ cutOver }) => cutOver !== null);
      } catch (error) {
        await stopAndExplain(api, reverse);
        throw error;
      }
    await this.#finish(reverse);
  }

  async #findReverse(): Promise<StoredPipeline | null> {
    const found = await findPipeline(this.server.api, reverseIdOf(this.given.id));
    return found?.definition.reverses?.id === this.given.id ? found : null;
  }

  /** The stored definition, with the URLs of the arguments. */
  #reverseOf({ definition }: StoredPipeline): PipelineDefinition {
    const { source, destination } = this.given;
    return {
      ...definition,
      source: { ...definition.source, url: destination.url },
      destination: { ...definition.destination, url: source.url },
    };
  }

  async #watch({ id }: PipelineDefinition, until: (status: StatusReply) => boolean, display = {}): Promise<void> {
    await monitor(this.server.api, id, this.signal, { until, printed: this.#printed, ...display });
    this.signal.throwIfAborted();
  }

  #status({ id }: PipelineDefinition): Promise<StatusReply> {
    return this.server.api.status(id);
  }
}

function copyDiffers(): Failure {
  return new Failure({
    code: "migrate.copy-differs",
    message: "the new database differs from the old one, so there was no cutover",
    fix: "Run this command without --cutover, and beside it the command that it prints.",
  });
}
