import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Versioned } from "../../client/client.ts";
import { Failure } from "../../client/failure.ts";
import type { ExistingRows, Mapping, PipelineDefinition } from "../../domain/pipeline.ts";
import type { CheckReply, PlanReply } from "../../protocol/pipelines.ts";
import { Button, Field, Form, type Entries } from "../parts/controls.tsx";
import { Failed, Findings, Success } from "../parts/notices.tsx";
import { client } from "../state/api.ts";
import { useAction } from "../state/requests.ts";
import { navigate } from "../state/store.ts";

export function NewPipeline(): VNode {
  return (
    <>
      <h1>New pipeline</h1>
      <section class="card">
        <DefinitionForm />
      </section>
    </>
  );
}

/** Stores the pipeline stopped, shows what the check finds, and only then offers to start it. */
export function DefinitionForm({ loaded }: { readonly loaded?: Versioned }): VNode {
  const action = useAction();
  // The fields show the definition that the form began with, so a save must send that one's ETag, not a later one's.
  const [given] = useState(loaded?.definition);
  const [version, setVersion] = useState(loaded);
  const stored = version?.definition;
  const [existing, setExisting] = useState<string>(given?.destination.existing ?? "");
  const [check, setCheck] = useState<CheckReply & Partial<PlanReply>>();

  async function save(entry: Entries): Promise<void> {
    setCheck(undefined);
    const body = definitionOf(entry, stored);
    // Only the stored definition can tell what an edit stops hiding, so the plan comes first.
    const plan = stored && (await client.plan(body));
    const saved = await (stored ? client.update(body, { ifMatch: version?.etag }) : client.create(body));
    setVersion(saved);
    setCheck(plan ?? (await client.check(saved.definition.id)));
  }
  async function start(id: string): Promise<void> {
    await client.start(id);
    navigate(`/pipelines/${id}`);
  }

  return (
    <div onInput={() => setCheck((last) => (last?.ok ? undefined : last))}>
      <Form submit={(entry) => action.run(() => save(entry))}>
        <Field label="Id" hint="Lower-case letters, digits, - and _.">
          <input
            name="id"
            required
            readonly={stored !== undefined}
            defaultValue={given?.id}
            placeholder="shop-to-reports"
          />
        </Field>
        <div class="pair">
          <UrlField label="Source URL" name="source" url={given?.source.url} />
          <UrlField label="Destination URL" name="destination" url={given?.destination.url} />
          <Field
            label="Tables"
            hint="A name or pattern on each line. Leave it empty for all tables, including future ones."
          >
            <textarea name="tables" defaultValue={given?.source.tables?.join("\n")} placeholder="public.*" />
          </Field>
          <Field label="Leave out" hint="A name or pattern on each line.">
            <textarea name="exclude" defaultValue={given?.source.exclude?.join("\n")} />
          </Field>
          <Field label="Schema in the destination" hint="Leave it empty to keep the source's schemas.">
            <input name="schema" defaultValue={given?.destination.schema} />
          </Field>
          <Field label="If a table there holds rows">
            <select name="existing" value={existing} onChange={(event) => setExisting(event.currentTarget.value)}>
              {EXISTING.map(([value, text]) => (
                <option value={value}>{text}</option>
              ))}
            </select>
          </Field>
        </div>
        <Field label="Mappings" hint="Optional. A JSON list, as in a pipeline file.">
          <textarea
            name="mappings"
            spellcheck={false}
            defaultValue={given?.mappings && JSON.stringify(given.mappings, null, 2)}
            placeholder='[{ "table": "public.users", "columns": { "password": { "drop": true } } }]'
          />
        </Field>
        <Failed failure={action.failure} />
        {check && <Findings findings={check.findings} />}
        {Boolean(check?.copiedAgain?.length) && <p>A start copies these again: {check?.copiedAgain?.join(", ")}.</p>}
        {check?.ok && <Success>The check passed. The pipeline is stored, and can start.</Success>}
        {check?.ok === false && <p class="quiet">The pipeline is stored, stopped. Fix the errors and check again.</p>}
        <div class="bar">
          <button class={check?.ok ? undefined : "primary"} aria-disabled={action.busy}>
            {stored ? "Save and check" : "Create and check"}
          </button>
          {stored && (
            <Button action={action} kind="primary" unavailable={!check?.ok} work={() => start(stored.id)}>
              Start pipeline
            </Button>
          )}
        </div>
      </Form>
    </div>
  );
}

function UrlField({ label, name, url }: Readonly<{ label: string; name: string; url?: string }>): VNode {
  const example = "postgres://user:password@host/database";
  return (
    <Field label={label}>
      <input name={name} required spellcheck={false} defaultValue={url} placeholder={example} />
    </Field>
  );
}

const EXISTING = [
  ["", "Default"],
  ["fail", "Refuse to start"],
  ["keep", "Keep them"],
  ["replace", "Replace them"],
] as const;

/** Settings that the form has no field for keep their stored values. */
function definitionOf(entry: Entries, stored: PipelineDefinition | undefined): PipelineDefinition {
  const lines = (name: string): string[] | undefined => (entry(name) ? entry(name).split(/\s*\n\s*/) : undefined);
  return {
    ...stored,
    id: entry("id"),
    source: { ...stored?.source, url: entry("source"), tables: lines("tables"), exclude: lines("exclude") },
    destination: {
      ...stored?.destination,
      url: entry("destination"),
      schema: entry("schema") || undefined,
      existing: (entry("existing") as ExistingRows) || undefined,
    },
    mappings: entry("mappings") ? parseMappings(entry("mappings")) : undefined,
  };
}

function parseMappings(text: string): Mapping[] {
  try {
    return JSON.parse(text) as Mapping[];
  } catch (error) {
    throw new Failure({
      code: "pipeline.invalid",
      message: `the mappings are not valid JSON: ${(error as Error).message}`,
      fix: "Correct them, or leave them empty.",
    });
  }
}
