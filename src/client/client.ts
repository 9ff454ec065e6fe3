import type { ReplayPlan, ReplayReport } from "../domain/replay.ts";
import type { SourceListing } from "../domain/source-listing.ts";
import type { StructureReport } from "../domain/structure.ts";
import type { VerifyReport } from "../domain/verification.ts";
import type { ChangesReply } from "../protocol/changes.ts";
import type { DeadLetterReply, DeadLettersReply } from "../protocol/dead-letters.ts";
import type { DemoAction } from "../protocol/demo.ts";
import type { HistoryItem } from "../protocol/history.ts";
import { type Endpoint, LEFT_BEHIND } from "../protocol/http.ts";
import type { Items } from "../protocol/items.ts";
import type { JobReply, JobResult } from "../protocol/jobs.ts";
import type * as pipelines from "../protocol/pipelines.ts";
import type * as requests from "../protocol/requests.ts";
import type * as statuses from "../protocol/status.ts";
import type { PathValues } from "./address.ts";
import { changePages, changes, type ChangesOptions } from "./changes.ts";
import type { Call, Connection } from "./connection.ts";
import { reconnecting, type RetryOptions } from "./retry.ts";

const PAGE_SIZE = 500;
/** Statuses come each second, and a quiet stream has a comment every 15 s. */
const STATUSES_SILENCE_MS = 12_000;
const HISTORY_SILENCE_MS = 40_000;
const AS_JOB = { prefer: "respond-async" };

/** A call's last argument: the route's own parameters, and a signal that ends the call. */
export type Options<Parameters = unknown> = Parameters & { readonly signal?: AbortSignal | undefined };

export interface Conditional {
  /** An ETag. The call fails with 412 if the pipeline's definition has been edited since. */
  readonly ifMatch?: string | null | undefined;
}

/** A pipeline's definition, with the ETag that an edit of it sends back as `ifMatch`. */
export interface Versioned {
  readonly definition: pipelines.PipelineReply;
  readonly etag: string | null;
}

type Force = typeof requests.ForceQuery.Type;
type Page = typeof requests.PageQuery.Type;
type Place = Page & { readonly before?: number | undefined };
type Verify = typeof requests.VerifyBody.Type & Force;
type Definition = pipelines.PipelineInput;

export type Client = ReturnType<typeof clientOver>;

/** One method for each route. A new route that takes only a pipeline's id and a query is one line with `ofPipeline`. */
export function clientOver(connection: Connection) {
  const call = async <Reply>(endpoint: Endpoint, request: Call): Promise<Reply> =>
    (await connection.json<Reply>(endpoint, request)).body;

  const ofNode =
    <Reply>(endpoint: Endpoint) =>
    (options?: Options): Promise<Reply> =>
      call(endpoint, inQuery({}, options));

  const ofPipeline =
    <Reply, Query = unknown>(endpoint: Endpoint) =>
    (id: string, options?: Options<Query>): Promise<Reply> =>
      call(below(endpoint), inQuery({ id }, options));

  const ofDeadLetter =
    <Query = unknown>(endpoint: Endpoint) =>
    (id: string, letter: number, options?: Options<Query>): Promise<DeadLetterReply> =>
      call(below(endpoint), inQuery({ id, letter }, options));

  /** Goes from page to page, for up to `limit` items: on from `after`, or back from `before`. */
  const paged =
    <Item, Query extends Page>(endpoint: Endpoint, cursorOf: (item: Item) => number) =>
    async (id: string, options?: Options<Query>): Promise<Items<Item>> => {
      const items: Item[] = [];
      let { after, before, limit: remaining = Infinity }: Place = options ?? {};
      for (; remaining > 0; remaining -= PAGE_SIZE) {
        const limit = Math.min(PAGE_SIZE, remaining);
        const page = await ofPipeline<Items<Item>, Place>(endpoint)(id, { ...options, after, before, limit });
        items.splice(before === undefined ? items.length : 0, 0, ...page.items);
        if (page.items.length < limit) break;
        if (before === undefined) after = cursorOf(items.at(-1)!);
        else before = cursorOf(items[0]!);
      }
      return { items };
    };

  async function versioned(endpoint: Endpoint, request: Call): Promise<Versioned> {
    const reply = await connection.json<pipelines.PipelineReply>(endpoint, request);
    return { definition: reply.body, etag: reply.header("etag") };
  }

  return {
    url: connection.url,

    pipelines: ofNode<Items<pipelines.PipelineReply>>("GET /api/pipelines"),
    /** The definition with its secrets redacted. It can be changed and given to `update`. */
    pipeline: (id: string, options?: Options) => versioned(below("GET /"), inQuery({ id }, options)),
    /** Stores a stopped pipeline. */
    create: (definition: Definition, options?: Options) =>
      versioned("POST /api/pipelines", { ...inQuery({}, options), body: definition }),
    /** Replaces a stopped pipeline's definition. */
    update: (definition: Definition, options?: Options<Conditional>) =>
      versioned(below("PUT /"), withDefinition(definition, options)),
    /** Tells what a definition would do, and stores nothing. */
    plan: (definition: Definition, options?: Options) =>
      call<pipelines.PlanReply>("POST /api/plan", withDefinition(definition, options)),
    /** The tables or topics that a source has. With `id`, a `***` in the URL stands for that pipeline's password. */
    sourceTables: ({
      signal,
      ...body
    }: Options<{ id?: string; source: Pick<Definition["source"], "url" | "tables"> }>) =>
      call<SourceListing>("POST /api/source/tables", { path: {}, body, signal }),
    diff: (definition: Definition, options?: Options) =>
      call<pipelines.DiffReply>(below("POST /diff"), withDefinition(definition, options)),
    /** `leftBehind` is what a forced delete could not remove. */
    async delete(id: string, options?: Options<typeof requests.DeleteQuery.Type>): Promise<{ leftBehind: string[] }> {
      const reply = await connection.json(below("DELETE /"), inQuery({ id }, options));
      const left = decodeURIComponent(reply.header(LEFT_BEHIND) ?? "");
      return { leftBehind: left.split("\n").filter(Boolean) };
    },
    check: ofPipeline<pipelines.CheckReply>("POST /check"),
    tables: ofPipeline<pipelines.TablesReply>("GET /tables"),
    resync: (id: string, options?: Options<typeof requests.ResyncBody.Type & Force>) =>
      call<pipelines.ResyncReply>(below("POST /resync"), inBody(id, options)),
    /** Tells what `resync` would do to the destination's rows. */
    planResync: (id: string, options?: Options<typeof requests.ResyncBody.Type>) =>
      call<pipelines.ResyncPlanReply>(below("POST /resync/plan"), inBody(id, options)),
    /** Compares the structures of the two ends. `script` is the SQL that levels them. */
    structure: ofPipeline<StructureReport>("GET /structure"),

    start: ofPipeline<statuses.StatusReply, Force & Conditional>("POST /capture/start"),
    stop: ofPipeline<statuses.StatusReply, Conditional>("POST /capture/stop"),
    pause: ofPipeline<statuses.StatusReply, Conditional>("POST /capture/pause"),
    resume: ofPipeline<statuses.StatusReply, Conditional>("POST /capture/resume"),
    /** Waits until all that the source has committed is delivered. */
    catchUp: ofPipeline<statuses.StatusReply, typeof requests.TimeoutQuery.Type>("POST /catch-up"),
    cutover: ofPipeline<statuses.CutoverReply, typeof requests.CutoverQuery.Type>("POST /cutover"),
    cutoverResult: ofPipeline<statuses.StoredCutoverReply>("GET /cutover"),
    unfreeze: ofPipeline<statuses.UnfreezeReply>("POST /unfreeze"),

    status: ofPipeline<statuses.StatusReply>("GET /capture/status"),
    statuses: ofNode<Items<statuses.StatusReply>>("GET /api/status"),
    /** Every pipeline's status, each second and at each stored event. It reconnects. */
    followStatuses(options: RetryOptions = {}): AsyncGenerator<statuses.StatusesReply, void, undefined> {
      const request = { signal: options.signal, silenceMs: STATUSES_SILENCE_MS };
      return reconnecting(() => connection.events<statuses.StatusesReply>("GET /api/statuses", request), options);
    },
    /** The stored events, oldest first: all of them, or `limit`. */
    history: paged<HistoryItem, Page>("GET /history", (item) => item.sequence),
    /** The latest stored event, or those after the sequence `after`, and then each new one. It reconnects. */
    async *followHistory(
      id: string,
      options: RetryOptions & Pick<Page, "after"> = {},
    ): AsyncGenerator<HistoryItem, void, undefined> {
      let { after } = options;
      const request = { path: { id }, signal: options.signal, silenceMs: HISTORY_SILENCE_MS };
      const open = () =>
        connection.events<HistoryItem>(below("GET /inspect"), {
          ...request,
          headers: after === undefined ? {} : { "last-event-id": String(after) },
        });
      for await (const item of reconnecting(open, options)) {
        after = item.sequence;
        yield item;
      }
    },

    /** The kept changes in order, each once. It ends at the newest, or with `follow` waits and reconnects. */
    changes: (id: string, options?: ChangesOptions) => changes(connection, id, options),
    /** The same as `changes`, a page at a time. A page may be empty, and its `next` is the position to store. */
    changePages: (id: string, options?: ChangesOptions) => changePages(connection, id, options),
    /** One page, as the route gives it. */
    changePage: ofPipeline<ChangesReply, typeof requests.ChangesQuery.Type>("GET /changes"),

    /** Dead letters, oldest first: all that match, or `limit`. */
    deadLetters: paged<DeadLetterReply, typeof requests.DeadLettersQuery.Type>("GET /dead-letters", (item) => item.id),
    deadLetter: ofDeadLetter("GET /dead-letters/{letter}"),
    replayDeadLetter: ofDeadLetter<Force>("POST /dead-letters/{letter}/replay"),
    discardDeadLetter: ofDeadLetter("DELETE /dead-letters/{letter}"),
    replayDeadLetters: ofPipeline<DeadLettersReply, typeof requests.ReplayDeadLettersQuery.Type>(
      "POST /dead-letters/replay",
    ),
    discardDeadLetters: ofPipeline<DeadLettersReply, typeof requests.TableQuery.Type>("DELETE /dead-letters"),

    /** Resolves when the verify is done. */
    verify: (id: string, options?: Options<Verify>) => call<VerifyReport>(below("POST /verify"), inBody(id, options)),
    /** Resolves at once, to a job. */
    startVerify: (id: string, options?: Options<Verify>) =>
      call<JobReply<VerifyReport>>(below("POST /verify"), { ...inBody(id, options), headers: AS_JOB }),
    /** Tells what a replay would do to each table, and writes nothing. */
    planReplay: (id: string, options: Options<requests.ReplayBody>) =>
      call<ReplayPlan>(below("POST /replay/plan"), inBody(id, options)),
    /** Resolves when the replay is done. */
    replay: (id: string, options: Options<requests.ReplayBody>) =>
      call<ReplayReport>(below("POST /replay"), inBody(id, options)),
    /** Resolves at once, to a job. */
    startReplay: (id: string, options: Options<requests.ReplayBody>) =>
      call<JobReply<ReplayReport>>(below("POST /replay"), { ...inBody(id, options), headers: AS_JOB }),
    jobs: ofPipeline<Items<JobReply<JobResult>>>("GET /jobs"),
    job: <Result = JobResult>(id: string, job: string, options?: Options) =>
      call<JobReply<Result>>(below("GET /jobs/{job}"), inQuery({ id, job }, options)),
    /** Resolves when the job has ended. */
    cancelJob: <Result = JobResult>(id: string, job: string, options?: Options) =>
      call<JobReply<Result>>(below("DELETE /jobs/{job}"), inQuery({ id, job }, options)),

    health: ofNode<statuses.HealthReply>("GET /health"),
    ready: ofNode<statuses.HealthReply>("GET /ready"),
    /** In Prometheus's text format. */
    metrics: (options?: Options<typeof requests.MetricsQuery.Type>) =>
      connection.text("GET /metrics", inQuery({}, options)),
    openApi: ofNode<Record<string, unknown>>("GET /openapi.json"),
    pipelineSchema: ofNode<Record<string, unknown>>("GET /pipeline.schema.json"),
    /** Only under `syncflow demo`. */
    demo: (action: DemoAction, options?: Options) =>
      call<void>("POST /api/demo/{action}", inQuery({ action }, options)),
  };
}

/** The path is relative to `/api/pipelines/{id}`, and `/` stands for the pipeline itself. */
function below(endpoint: Endpoint): Endpoint {
  return endpoint.replace(" /", " /api/pipelines/{id}/").replace(/\/$/, "") as Endpoint;
}

/** An option that the route does not know is sent too, so that a misspelt one is refused and not ignored. */
function inQuery(path: PathValues, { signal, ifMatch, ...query }: Options<Conditional> = {}): Call {
  return { path, query, signal, headers: ifMatch ? { "if-match": ifMatch } : {} };
}

function inBody(id: string, { signal, force, ...body }: Options<Force> = {}): Call {
  return { path: { id }, query: { force }, body, signal };
}

function withDefinition(definition: Definition, options?: Options<Conditional>): Call {
  return { ...inQuery({ id: definition.id }, options), body: definition };
}
