import { fenced } from "../../../../domain/destination-errors.ts";
import type { FlowError } from "../../../../domain/errors.ts";
import { chunksOf } from "../../../../lib/chunks.ts";
import type { OwnTables } from "../../../common/sql/dialect.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { openSpareConnections } from "../../copy-connections.ts";
import { becomeReplica } from "../../destination/enforcement/enforcement.ts";
import { hasState, PostgresError } from "../../errors.ts";
import type { Step } from "../plan/plan.ts";

/** Each statement locks a few objects until the commit, and the server's table of locks is small. */
const STEPS_PER_TRANSACTION = 100;
/** The classes of error that say nothing about the statement: the connection, a deadlock, resources, a shutdown. */
const NOT_THE_STATEMENT = ["08", "25", "40", "53", "55P03", "57", "58"];

// All that these connections do can be done again, and a cutover's own commit follows theirs in the WAL. For sorting,
// they share as much memory as the server has for its buffers.
const setUp = (connections: number): string => `set check_function_bodies = off; set synchronous_commit = off;
  select set_config('maintenance_work_mem', greatest(m.reset_val::int8, least(b.setting::int8 * 8 / ${connections}, 2097152))::text, false)
  from pg_settings m, pg_settings b where m.name = 'maintenance_work_mem' and b.name = 'shared_buffers'`;

/** Whether the server refused the statement itself, so that others may still succeed. */
export function isRefusal(error: unknown): error is FlowError {
  return error instanceof PostgresError && error.sqlState !== "" && !hasState(error, ...NOT_THE_STATEMENT);
}

export interface WorkersParts {
  readonly options: ConnectionOptions;
  readonly own: OwnTables;
  readonly epoch: number;
  readonly connections: number;
}

/** The connections that run a structure's statements. A statement that is refused is noted, and the others go on. */
export class Workers {
  /** By entry key, the first refusal. */
  readonly refusals = new Map<string, { readonly step: Step; readonly error: FlowError }>();
  readonly #others: Connection[] = [];

  static async use<Result>(parts: WorkersParts, work: (workers: Workers) => Promise<Result>): Promise<Result> {
    const options = { ...parts.options, setUp: `${parts.options.setUp}; ${setUp(parts.connections)}` };
    return Connection.use(options, async (main) => {
      const workers = new Workers({ ...parts, options }, main, await join(main, parts));
      try {
        return await work(workers);
      } finally {
        for (const other of workers.#others) other.close();
      }
    });
  }

  private constructor(
    private readonly parts: WorkersParts,
    readonly main: Connection,
    /** No trigger or foreign key acts on this role's writes. */
    readonly isReplica: boolean,
  ) {}

  /** Many steps share a round trip and a transaction, unless one of them is refused. */
  async run(steps: readonly Step[], connection = this.main): Promise<void> {
    for (const chunk of chunksOf(steps, STEPS_PER_TRANSACTION)) {
      const error = await refusalOf(connection.script(scriptOf(chunk)));
      if (error && chunk.length === 1) this.#note(chunk[0]!, error);
      else if (error) for (const step of chunk) await this.run([step], connection);
    }
  }

  /** One transaction. Resolves to false, having changed nothing, if an essential step is refused. */
  async runTogether(steps: readonly Step[]): Promise<boolean> {
    const { main } = this;
    // A table cannot be altered while checks of its rows are still to run.
    const begin = "begin; set constraints all immediate";
    if (steps.length === 0 || !(await refusalOf(main.script(`${begin}; ${scriptOf(steps)}; commit`)))) return true;
    await main.script(`rollback; ${begin}`);
    for (const step of steps) {
      const error = await refusalOf(main.script(`savepoint step; ${scriptOf([step])}; release step`));
      if (!error) continue;
      this.#note(step, error);
      await main.script(step.role === "essential" ? "rollback" : "rollback to step; release step");
      if (step.role === "essential") return false;
    }
    await main.script("commit");
    return true;
  }

  /** Runs the jobs side by side, beginning with the first. */
  async share(jobs: readonly ((connection: Connection) => Promise<unknown>)[]): Promise<void> {
    const waiting = [...jobs];
    const work = async (connection: Connection): Promise<void> => {
      for (let job = waiting.shift(); job; job = waiting.shift()) await job(connection);
    };
    const others = await this.openOthers(Math.min(this.parts.connections, jobs.length) - 1);
    await Promise.all([this.main, ...others].map(work));
  }

  /** Resolves to the connections beside the main one: so many, if the server can spare them. */
  async openOthers(count: number): Promise<readonly Connection[]> {
    const added = await openSpareConnections(this.main, this.parts.options, Math.max(0, count - this.#others.length));
    this.#others.push(...added);
    await Promise.all(added.map((connection) => join(connection, this.parts)));
    return this.#others;
  }

  #note(step: Step, error: FlowError): void {
    if (!this.refusals.has(step.entry.key)) this.refusals.set(step.entry.key, { step, error });
  }
}

/** A later run ends this session by its name. One that began before the session did is found out here. */
async function join(connection: Connection, { own, epoch }: WorkersParts): Promise<boolean> {
  if (!(await connection.findsRows(`select from syncflow.checkpoints where ${own.ours} and epoch = ${epoch}`)))
    throw fenced();
  return becomeReplica(connection);
}

function scriptOf(steps: readonly Step[]): string {
  return steps.map(({ sql }) => sql).join("\n;\n");
}

export function refusalOf(work: Promise<unknown>): Promise<FlowError | null> {
  return work.then(
    () => null,
    (error: unknown) => (isRefusal(error) ? error : Promise.reject(error)),
  );
}
