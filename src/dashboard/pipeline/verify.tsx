import type { VNode } from "preact";
import { useMemo, useRef } from "preact/hooks";
import type { TableVerdict, VerifyReport } from "../../domain/verification.ts";
import { counted, formatCount } from "../../lib/counts.ts";
import type { LiveStatus } from "../../protocol/status.ts";
import { Badge } from "../parts/badges.tsx";
import { Grid } from "../parts/controls.tsx";
import { formatTime } from "../parts/format.ts";
import { useLatestJob } from "../parts/job.tsx";
import { Findings, Notice } from "../parts/notices.tsx";
import { RowValues } from "../parts/row-values.tsx";
import { client } from "../state/api.ts";
import { deadLetterAddress } from "./dead-letter.tsx";
import { differingRows, summarise, toneOf, verdictOf } from "./verdicts.ts";

const COUNTS = { Rows: "rows", Missing: "missing", Extra: "extra", Different: "different" } as const;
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
    <section class="card verify stacked">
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
      <LatestAudit status={status} />
      {view}
      {job?.result && <Report status={status} report={job.result} at={job.startedAt} />}
    </section>
  );
}

/** The overview's "Last audit" leads here. */
function LatestAudit({ status: { audit, warnings } }: { readonly status: LiveStatus }): VNode {
  return (
    <>
      {audit && (
        <p class={audit.ok ? "quiet" : "bad"}>
          The last audit {audit.ok ? "passed" : "was not passed"} at {formatTime(audit.at)}.
        </p>
      )}
      <Findings findings={warnings.filter(({ code }) => code.startsWith("pipeline.audit-"))} />
    </>
  );
}

/** Counts how often the pipeline has begun to run while the page was open. */
function useStarts({ status }: LiveStatus): number {
  const starts = useRef(0);
  const runs = status === "RUNNING";
  return useMemo(() => (runs ? ++starts.current : starts.current), [runs]);
}

function Report({ status, report, at }: Readonly<{ status: LiveStatus; report: VerifyReport; at: string }>): VNode {
  const unequal = report.tables.filter((table) => verdictOf(table) !== "equal");
  return (
    <>
      <p class={`notice ${toneOf(report, at, status)}`} role="status">
        {summarise(report, formatTime(at))}
      </p>
      <Grid columns={["Table", "Result", ...Object.keys(COUNTS)]}>
        {[...unequal, ...report.tables.filter((table) => verdictOf(table) === "equal")].map((table) => (
          <tr>
            <th scope="row">
              <code>{table.table}</code>
            </th>
            <td class="wide">
              <Badge word={verdictOf(table)} />
            </td>
            {Object.entries(COUNTS).map(([label, field]) => (
              <td data-label={label}>{formatCount(table[field])}</td>
            ))}
          </tr>
        ))}
      </Grid>
      {unequal.map((table) => (
        <Differences id={status.pipelineId} verdict={table} />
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
