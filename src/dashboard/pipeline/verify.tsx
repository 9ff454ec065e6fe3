import type { VNode } from "preact";
import { useMemo, useRef } from "preact/hooks";
import type { TableVerdict, VerifyReport } from "../../domain/verification.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { Badge } from "../parts/badges.tsx";
import { Grid } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { useLatestJob } from "../parts/job.tsx";
import { Notice } from "../parts/notices.tsx";
import { RowValues } from "../parts/row-values.tsx";
import { client } from "../state/api.ts";
import { deadLetterAddress } from "./dead-letter.tsx";

const REPAIR_QUESTION = "Overwrite or delete the destination's rows that differ?";
const FORCE_QUESTION = `This pipeline was cut over, so a repair undoes what the application has written since. ${REPAIR_QUESTION}`;

export function Verify({ status }: { readonly status: LiveStatus }): VNode {
  const { pipelineId: id, cutOver } = status;
  // A verify fails when its pipeline stops, and that must stay in view. Only a new start outdates the failure.
  const starts = useStarts(status);
  const { job, start, view } = useLatestJob<VerifyReport>(id, "verify", { inputs: [id, starts] });
  const running = job?.state === "running";
  const force = cutOver !== null || undefined;
  const verify = (): void => {
    if (!running) start(() => client.startVerify(id));
  };
  const repair = (): void => {
    if (!running && confirm(force ? FORCE_QUESTION : REPAIR_QUESTION))
      start(() => client.startVerify(id, { repair: true, force }));
  };
  return (
    <section class="card verify">
      <div class="bar">
        <span class="quiet">Compares every row of both ends, while the pipeline runs.</span>
        <div class="bar last">
          <button class="primary" aria-disabled={running} onClick={verify}>
            Verify now
          </button>
          <button aria-disabled={running} onClick={repair}>
            Verify and repair
          </button>
        </div>
      </div>
      {view}
      {job?.result && <Report id={id} report={job.result} at={job.startedAt} />}
    </section>
  );
}

/** Counts how often the pipeline has begun to run while the page was open. */
function useStarts({ status }: LiveStatus): number {
  const starts = useRef(0);
  const runs = status === "RUNNING";
  return useMemo(() => (runs ? ++starts.current : starts.current), [runs]);
}

function Report({ id, report, at }: Readonly<{ id: string; report: VerifyReport; at: string }>): VNode {
  const unequal = report.tables.filter((table) => verdictOf(table) !== "equal");
  const isSound = unequal.every(({ repair }) => repair?.mended);
  return (
    <>
      <p class={isSound ? "notice good" : "notice error"} role="status">
        {summarise(report, formatTime(at))}
      </p>
      <Grid columns={["Table", "Result", "Rows", "Missing", "Extra", "Different"]}>
        {[...unequal, ...report.tables.filter((table) => verdictOf(table) === "equal")].map((table) => (
          <tr>
            <th scope="row">
              <code>{table.table}</code>
            </th>
            <td>
              <Badge word={verdictOf(table)} />
            </td>
            {[table.rows, table.missing, table.extra, table.different].map((rows) => (
              <td>{formatCount(rows)}</td>
            ))}
          </tr>
        ))}
      </Grid>
      {unequal.map((table) => (
        <Differences id={id} verdict={table} />
      ))}
    </>
  );
}

function Differences({ id, verdict }: Readonly<{ id: string; verdict: TableVerdict }>): VNode {
  const { table, keys, problem, repair } = verdict;
  const all = differingRows(verdict);
  const rows = keys.length < all ? `The first ${keys.length} of ${counted(all, "row")}` : `The ${counted(all, "row")}`;
  return (
    <article class="entry">
      <h2>{table}</h2>
      {problem && repair && <p class="quiet">Before the repair: {problem.message}</p>}
      {problem && !repair && <Notice problem={problem} />}
      {repair?.problem && <Notice problem={repair.problem} />}
      {repair?.rejection && (
        <p class="notice warning">
          <a href={deadLetterAddress(id, repair.rejection.deadLetter)}>Dead letter #{repair.rejection.deadLetter}</a>:{" "}
          {repair.rejection.error.message}
        </p>
      )}
      {keys.length > 0 && (
        <>
          <p class="quiet">
            {rows} that differed{repair && " before the repair"}:
          </p>
          <ul class="keys" tabindex={0} aria-label={`Rows of ${table} that differed`}>
            {keys.map(({ kind, key, deadLetter }) => (
              <li class="bar">
                <Badge word={kind} />
                <RowValues row={key} />
                {deadLetter && <a href={deadLetterAddress(id, deadLetter)}>dead letter #{deadLetter}</a>}
              </li>
            ))}
          </ul>
        </>
      )}
    </article>
  );
}

function summarise({ ok, tables }: VerifyReport, time: string): string {
  const compared = counted(tables.length, "table");
  if (ok) return `Source and destination agreed at ${time}, in ${compared}.`;
  const counts = Object.entries({
    differs: "differed",
    repaired: "repaired",
    "repair failed": "could not be repaired",
    "not compared": "not compared",
  }).flatMap(([word, outcome]) => {
    const { length } = tables.filter((table) => verdictOf(table) === word);
    return length > 0 ? [`${formatCount(length)} ${outcome}`] : [];
  });
  return `Verified at ${time}. Of ${compared}: ${counts.join(", ")}.`;
}

function verdictOf(verdict: TableVerdict): string {
  const { problem, repair } = verdict;
  if (repair) return repair.mended ? "repaired" : "repair failed";
  if (problem) return problem.code === "destination.column-retyped" ? "differs" : "not compared";
  return differingRows(verdict) > 0 ? "differs" : "equal";
}

// The domain has this too, but importing it would bring the schema library into the page.
function differingRows({ missing, extra, different }: TableVerdict): number {
  return missing + extra + different;
}
