import type { VNode } from "preact";
import type { TableVerdict, VerifyReport } from "../../domain/verification.ts";
import { formatCount } from "../../lib/counts.ts";
import { Badge } from "../parts/badges.tsx";
import { Grid } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { useLatestJob } from "../parts/job.tsx";
import { Notice, Success } from "../parts/notices.tsx";
import { RowValues } from "../parts/row-values.tsx";
import { client } from "../state/api.ts";

export function Verify({ id }: { readonly id: string }): VNode {
  const { job, start, view } = useLatestJob<VerifyReport>(id, "verify");
  const running = job?.state === "running";
  const report = job?.result;
  return (
    <section class="card">
      <div class="bar">
        <span class="quiet">Compares every row of both ends, while the pipeline runs.</span>
        <button class="primary last" disabled={running} onClick={() => start(() => client.startVerify(id))}>
          Verify now
        </button>
        <button
          disabled={running}
          onClick={() =>
            confirm("Overwrite or delete the destination's rows that differ?") &&
            start(() => client.startVerify(id, { repair: true }))
          }
        >
          Verify and repair
        </button>
      </div>
      {view}
      {report?.ok && <Success>Source and destination agreed at {formatTime(job!.startedAt)}.</Success>}
      {report && (
        <Grid columns={["Table", "Result", "Rows", "Missing", "Extra", "Different"]}>
          {report.tables.map((table) => (
            <tr>
              <th scope="row">
                <code>{table.table}</code>
              </th>
              <td>
                <Badge word={verdict(table)} />
              </td>
              {[table.rows, table.missing, table.extra, table.different].map((rows) => (
                <td>{formatCount(rows)}</td>
              ))}
            </tr>
          ))}
        </Grid>
      )}
      {report?.tables
        .filter(({ keys, problem }) => problem || keys.length > 0)
        .map(({ table, keys, problem, repair }) => (
          <article class="entry">
            <h2>{table}</h2>
            {problem &&
              (repair?.mended ? (
                <p class="quiet">Before the repair: {problem.message}</p>
              ) : (
                <Notice problem={problem} />
              ))}
            {keys.map(({ kind, key, deadLetter }) => (
              <div class="bar">
                <Badge word={kind} />
                <RowValues row={key} />
                {deadLetter && <a href={`/pipelines/${id}/dead-letters`}>dead letter #{deadLetter}</a>}
              </div>
            ))}
          </article>
        ))}
    </section>
  );
}

function verdict({ problem, repair, missing, extra, different }: TableVerdict): string {
  if (repair?.mended) return "repaired";
  if (problem) return problem.code === "destination.column-retyped" ? "differs" : "not compared";
  return missing + extra + different > 0 ? "differs" : "equal";
}
