import { formatTableName, parseTableName } from "../../domain/table-name.ts";
import { DeadLetterReply, DeadLettersReply } from "../../protocol/dead-letters.ts";
import {
  DeadLettersQuery,
  DEFAULT_LIMIT,
  ForceQuery,
  ReplayDeadLettersQuery,
  TableQuery,
} from "../../protocol/requests.ts";
import {
  findDeadLetter,
  listDeadLetters,
  replayOrDiscardOne,
  replayOrDiscardAll,
} from "../../runtime/pipeline/dead-letters.ts";
import { pipelineRoute, type Route } from "../route.ts";

export const deadLetterRoutes: readonly Route[] = [
  pipelineRoute(
    "GET /dead-letters",
    { summary: "List dead letters, oldest first", reply: DeadLettersReply, query: DeadLettersQuery },
    async (pipeline, { query }) => ({
      items: await listDeadLetters(pipeline, { limit: DEFAULT_LIMIT, ...query, ...tableOf(query) }),
    }),
  ),
  pipelineRoute(
    "POST /dead-letters/replay",
    { summary: "Replay the pending dead letters in order", reply: DeadLettersReply, query: ReplayDeadLettersQuery },
    async (pipeline, { query, http }) => ({
      items: await replayOrDiscardAll(
        pipeline,
        { action: "replay", ...tableOf(query) },
        http.req.raw.signal,
        query.force,
      ),
    }),
  ),
  pipelineRoute(
    "DELETE /dead-letters",
    { summary: "Discard the pending dead letters", reply: DeadLettersReply, query: TableQuery },
    async (pipeline, { query, http }) => ({
      items: await replayOrDiscardAll(pipeline, { action: "discard", ...tableOf(query) }, http.req.raw.signal),
    }),
  ),
  pipelineRoute(
    "GET /dead-letters/{letter}",
    { summary: "Read one dead letter", reply: DeadLetterReply },
    (pipeline, { http }) => findDeadLetter(pipeline, http.req.param("letter") ?? ""),
  ),
  pipelineRoute(
    "POST /dead-letters/{letter}/replay",
    { summary: "Replay one dead letter", reply: DeadLetterReply, query: ForceQuery },
    (pipeline, { http, query }) =>
      replayOrDiscardOne(pipeline, "replay", http.req.param("letter") ?? "", http.req.raw.signal, query.force),
  ),
  pipelineRoute(
    "DELETE /dead-letters/{letter}",
    { summary: "Discard one dead letter", reply: DeadLetterReply },
    (pipeline, { http }) =>
      replayOrDiscardOne(pipeline, "discard", http.req.param("letter") ?? "", http.req.raw.signal),
  ),
];

/** Dead letters store a table's name in its normal spelling, so a filter must use that too. */
function tableOf({ table }: { readonly table?: string }): { readonly table?: string } {
  return table === undefined ? {} : { table: formatTableName(parseTableName(table)!) };
}
