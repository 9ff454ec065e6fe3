import { FlowError } from "../../../../domain/errors.ts";
import { formatTableName } from "../../../../domain/table-name.ts";
import type { Target } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import { type LocaleAspect, readLocale } from "../../locale.ts";

/** Why this database would compute other values for a generated column than its source. Null if it would not. */
export async function whyLocaleDiffers(connection: Connection, target: Target): Promise<FlowError | null> {
  const dependent = target.columns.filter(({ generated, locale }) => generated && locale);
  if (dependent.length === 0) return null;
  const ours = await readLocale(connection);
  for (const { name, locale } of dependent) {
    for (const [aspect, wanted] of Object.entries(locale!)) {
      if (ours[aspect as LocaleAspect] === wanted) continue;
      return new FlowError(
        "destination.locale-differs",
        `the generated column ${name} of ${formatTableName(target)} depends on the locale, which is ${wanted} at the source and ${ours[aspect as LocaleAspect]} in the destination.`,
        "Create the destination's database with the source's locale. Or list the column in a mapping's `columns`, which makes it a plain one with the source's values.",
      );
    }
  }
  return null;
}
