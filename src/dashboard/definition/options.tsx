import { Fragment, type VNode } from "preact";
import { type AuditDefinition, existingRows } from "../../domain/pipeline.ts";
import { Tick } from "../parts/fields.tsx";
import { isShown, type Option, sendsRecords } from "./draft/jobs.ts";
import { withValue } from "./draft/paths.ts";
import { HEADER_LINES } from "./draft/typing.ts";
import { useEditing } from "./editing.ts";
import { ChoiceField, LinesField, Mistakes, Section, TextField, useField } from "./fields.tsx";

const REGISTRY = "https://registry.example.com";

const CONTROLS: Readonly<Record<Option, (props: { field: Option }) => VNode>> = {
  "source.format": ({ field }) => (
    <ChoiceField
      field={field}
      label="Format of the source's records"
      options={{ debezium: "Debezium's envelope", flat: "Flat: the row alone" }}
    />
  ),
  "source.registry": ({ field }) => (
    <TextField
      field={field}
      label="Source's schema registry"
      placeholder={REGISTRY}
      hint="Only if the records are Avro."
    />
  ),
  "destination.structure": ({ field }) => (
    <ChoiceField
      field={field}
      label="Structure"
      options={{ keys: "Tables and primary keys", indexes: "Tables, keys and indexes", full: "The whole structure" }}
      hint="The whole structure has defaults, constraints and, from Postgres, views and functions."
    />
  ),
  "destination.names": ({ field }) => (
    <ChoiceField
      field={field}
      label="Names"
      options={{ keep: "As at the source: BookLoans", lower: "Lower case: bookloans", snake: "Snake case: book_loans" }}
    />
  ),
  "destination.schema": ({ field }) => (
    <TextField field={field} label="Schema in the destination" hint="Optional. One schema for every table." />
  ),
  "destination.existing": ({ field }) => (
    <ChoiceField
      field={field}
      label="If a table there holds rows"
      options={{ fail: "Refuse to start", keep: "Keep them", replace: "Replace them" }}
      fallback={existingRows(withValue(useEditing().draft.definition, field.split("."), undefined))}
    />
  ),
  audit: Audit,
  "destination.merge": Merge,
  "destination.format": ({ field }) => (
    <ChoiceField
      field={field}
      label="Format"
      options={{ debezium: "Debezium's envelope", plain: "Plain JSON: before and after", flat: "Flat: the row alone" }}
    />
  ),
  "source.snapshot": ({ field }) => (
    <ChoiceField
      field={field}
      label="Begin with"
      options={{ initial: "The rows that exist, then changes", never: "Only changes from now on" }}
    />
  ),
  "destination.topic": ({ field }) => (
    <TextField
      field={field}
      label="Topic or subject"
      hint="Optional. It may hold {prefix}, {pipelineId}, {schema} and {table}."
    />
  ),
  "destination.registry": ({ field }) => (
    <TextField
      field={field}
      label="Schema registry"
      placeholder={REGISTRY}
      hint="Optional. With one, records are written as Avro."
    />
  ),
  "destination.secret": ({ field }) => (
    <TextField
      field={field}
      label="Signing secret"
      hint="Optional. It signs each request, and is hidden once it is saved."
    />
  ),
  "destination.headers": ({ field }) => (
    <LinesField
      field={field}
      label="Headers"
      notation={HEADER_LINES}
      placeholder="Authorization: Bearer …"
      hint="Optional. One on each line. Their values are hidden once they are saved."
    />
  ),
};

/** The fields that the job and the two ends have. */
export function Options(): VNode {
  const { definition, job } = useEditing().draft;
  const records = sendsRecords(definition, job);
  return (
    <Section
      title={records ? "Records" : "The copy"}
      lead={records ? "What is sent, and how." : "What is made in the destination."}
    >
      <div class="pair">
        {(Object.keys(CONTROLS) as Option[]).map((field) => {
          const Control = CONTROLS[field];
          return <Fragment key={field}>{isShown(field, definition, job) && <Control field={field} />}</Fragment>;
        })}
      </div>
    </Section>
  );
}

function Audit(): VNode {
  const [audit, set] = useField<AuditDefinition>("audit");
  const [repair, setRepair] = useField<boolean>("audit.repair");
  const stored = useEditing().stored?.definition.audit;
  return (
    <div class="group">
      <Tick checked={audit !== undefined} set={(on) => set(on ? (stored ?? { every: "24h" }) : undefined)}>
        Audit the copy while it runs
      </Tick>
      {audit && (
        <div class="pair">
          <TextField field="audit.every" label="Time between audits" placeholder="24h" />
          <Tick checked={repair === true} set={(on) => setRepair(on || undefined)}>
            Repair what differs
          </Tick>
        </div>
      )}
      <Mistakes field="audit" only />
    </div>
  );
}

function Merge(): VNode {
  const [merge, set] = useField<object>("destination.merge");
  const stored = useEditing().stored?.definition.destination.merge;
  return (
    <div class="group">
      <Tick
        checked={merge !== undefined}
        set={(on) => set(on ? (stored ?? { column: "tenant", value: "" }) : undefined)}
      >
        Merge: other tenants share these tables
      </Tick>
      {merge && (
        <div class="pair">
          <TextField field="destination.merge.column" label="Tenant column" required />
          <TextField
            field="destination.merge.value"
            label="This tenant's value"
            required
            hint="Such as eu. It may hold {schema}."
          />
        </div>
      )}
      <Mistakes field="destination.merge" only />
    </div>
  );
}
