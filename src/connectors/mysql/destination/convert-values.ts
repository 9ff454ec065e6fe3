import type { Finding } from "../../../domain/errors.ts";
import type { Target } from "../../../domain/table.ts";
import { parseType } from "../../../values/type.ts";
import { renamedLabels, textChanged, typeChanged } from "../../common/changed-types.ts";
import { literal } from "../quote.ts";
import type { OpenTable } from "./open-table.ts";

/** Values of Postgres's user-defined types are text here. So when an enum's label is renamed, the rows must change too. */
export function valueConversions(
  previous: Target,
  table: OpenTable,
): { statements: string[]; warning: Finding | null } {
  const { target } = table;
  const statements: string[] = [];
  const outdated: string[] = [];
  for (const field of table.written) {
    const { place, name } = field;
    const column = target.columns[place]!;
    const type = parseType(column.type, target.types);
    const pairs = renamedLabels(previous, type).map((pair) => pair.map(literal));
    if (pairs.length > 0) {
      const cases = pairs.map(([from, to]) => `when ${from} then ${to}`).join(" ");
      const labels = pairs.map(([from]) => from).join();
      const set = [`${name} = case ${name} ${cases} end`, ...table.keeping([field])].join();
      statements.push(`update ${table.name} set ${set} where ${name} in (${labels})`);
    } else if (textChanged(previous, target, type)) {
      outdated.push(column.name);
    }
  }
  return { statements, warning: outdated.length > 0 ? typeChanged(target, outdated) : null };
}
