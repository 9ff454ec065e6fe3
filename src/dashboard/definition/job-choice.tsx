import type { VNode } from "preact";
import { type Job, withJob } from "./draft/jobs.ts";
import { useEditing } from "./editing.ts";

const JOBS: readonly (readonly [Job, title: string, text: string])[] = [
  ["migrate", "Migrate", "Move a database, with its structure, while the application runs. Then cut over."],
  ["report", "Report", "Keep a live copy for queries in Postgres, MySQL or ClickHouse, with personal data hidden."],
  ["feed", "Feed", "Send every change, or an outbox table's events, to Kafka, NATS or a webhook."],
];

export function JobChoice(): VNode {
  const { draft, change } = useEditing();
  const choose = (job: Job): void =>
    change((now) => ({ ...now, job, definition: withJob(now.definition, now.job, job) }));
  return (
    <fieldset class="jobs">
      <legend>What is the job?</legend>
      {JOBS.map(([job, title, text]) => (
        <label class="card">
          <input type="radio" name="job" checked={draft.job === job} onChange={() => choose(job)} />
          <b>{title}</b>
          <span class="quiet">{text}</span>
        </label>
      ))}
    </fieldset>
  );
}
