// ON UPDATE and generated columns become triggers. A generated column of Postgres's own would have to be added anew at
// the table's end, and would hold Postgres's values in place of the source's, where verify could not compare them.

import type { MysqlColumn } from "../../../domain/mysql-structure.ts";
import type { Column } from "../../../domain/table.ts";
import { identifier, literal, qualified } from "../quote.ts";
import { Namespace } from "./names.ts";
import { failIfAny, type Parts, UNTRANSLATABLE } from "./part.ts";
import type { TableContext } from "./table-context.ts";
import { ifTranslatable, storedValue } from "./translate.ts";
import { typeOfColumn } from "./values.ts";

/** Holds in SyncFlow's own sessions, whose rows have the source's values already. */
export const IS_SYNCFLOW = "current_setting('application_name') ~ '^syncflow [^ ]+ destination'";

export function addTriggerParts(context: TableContext, parts: Parts): void {
  const { table } = context;
  // Triggers fire in the order of their names. A generated column may read an earlier one, or one with ON UPDATE.
  const triggers = new Namespace("keep");
  for (const [place, origin] of context.isMirror ? table.columns.entries() : []) {
    const expression = origin.onUpdate ?? origin.generated;
    const column = context.unchanged(origin.name);
    if (!expression || !column) continue;
    const valueIn = (row: string): string | null =>
      ifTranslatable(() => storedValue(expression, column, context.asTyped, row));
    const value = context.asTyped(origin.name) && valueIn("new.");
    if (!value) {
      parts.leaveOut(kindOf(origin), table, origin, UNTRANSLATABLE);
      continue;
    }

    const name = identifier(column.name);
    const assignment = `new.${name} := ${value};`;
    if (origin.onUpdate) {
      // The operator compares the rows' bytes, so it sees a change of case too.
      const body = `if new *<> old and new.${name} is not distinct from old.${name} then ${assignment} end if;`;
      addTrigger(context, origin, parts, triggers.take(`on_update_${column.name}`), "update", body);
    } else {
      const trigger = triggers.take(`set_${String(place + 1).padStart(4, "0")}_${column.name}`);
      addTrigger(context, origin, parts, trigger, "insert or update", assignment, proof(column, valueIn("")!));
    }
  }
}

function kindOf({ onUpdate }: MysqlColumn): string {
  return onUpdate ? "on update" : "generated column";
}

function addTrigger(
  { table, names }: TableContext,
  origin: MysqlColumn,
  parts: Parts,
  name: string,
  events: string,
  statement: string,
  precondition?: (table: string) => string,
): void {
  const routine = names.functions.take(`${origin.name}_${precondition ? "generate" : "on_update"}`, table.target.name);
  const call = `${qualified({ schema: table.target.schema, name: routine })}()`;
  const body = `begin ${statement} return new; end`;
  const statements = (on: string): string[] => [
    ...(precondition ? [precondition(on)] : []),
    `create or replace function ${call} returns trigger language plpgsql as ${literal(body)}`,
    `create trigger ${identifier(name)} before ${events} on ${on} for each row when (not ${IS_SYNCFLOW}) execute function ${call}`,
  ];
  const form = { sql: (on: string) => statements(on).join("; "), printed: `${routine} ${body}` };
  parts.add(
    { kind: "trigger", table, name, origin, forms: [form], originKind: kindOf(origin) },
    "Postgres computes other values than the source's rows have.",
  );
}

/** A statement that fails unless the translation gives each row the value that MySQL gave it. */
function proof(column: Column, value: string): (table: string) => string {
  const kind = typeOfColumn(column);
  const type = kind === "text" ? "text" : kind === "json" ? "jsonb" : column.type;
  const differs = `${identifier(column.name)}::${type} is distinct from (${value})::${type}`;
  return (table) => failIfAny(table, differs);
}
