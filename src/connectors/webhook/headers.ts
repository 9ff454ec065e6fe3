import * as Schema from "effect/Schema";
import type { DestinationDefinition } from "../../domain/pipeline.ts";
import { refusal, rule, text } from "../../lib/fields.ts";
import type { FieldMistake } from "../common/connector.ts";

const MOST_HEADERS = 100;
const NAME = /^[\w!#$%&'*+.^`|~-]{1,256}$/;
/** The headers that SyncFlow sets, and those that would change how its request is carried. */
const RESERVED =
  /^(content-(type|length|encoding)|user-agent|syncflow-(timestamp|signature)|host|connection|keep-alive|transfer-encoding|te|trailer|upgrade|expect|proxy-(authorization|connection))$/i;

const Value = text(16_384, 0).check(
  rule(
    (value) => !/[\r\n]/.test(value),
    "on one line",
    "Remove the line break. A value from a file often ends in one.",
  ),
  rule((value) => /^[\t -~]*$/.test(value), "printable ASCII", "Encode it as the receiver expects, such as in base64."),
);

export const HeadersSchema = Schema.Record(Schema.String, Value).check(
  Schema.isMaxProperties(MOST_HEADERS, { expected: `at most ${MOST_HEADERS} headers`, fix: "Remove some." }),
  Schema.makeFilter((headers) => nameRefusal(Object.keys(headers))),
);

export function twoLogins({ url, headers = {} }: DestinationDefinition): FieldMistake | undefined {
  const { username, password } = new URL(url.trim());
  if (!(username || password) || !Object.keys(headers).some((name) => /^authorization$/i.test(name))) return undefined;
  const message = "has Authorization, and the user in the URL would be sent in that header too";
  return { field: "headers", message, fix: "Remove one of the two." };
}

function nameRefusal(names: readonly string[]) {
  const seen = new Map<string, string>();
  for (const [index, name] of names.entries()) {
    // A bad name is not quoted, since it may be a whole line with its secret.
    if (!NAME.test(name))
      return refusal(
        `the name of header ${index + 1} is not one that HTTP allows`,
        "Use letters, digits and -, with no space or colon, as in X-Api-Key.",
      );
    if (RESERVED.test(name)) return refusal(`${name} is a header that SyncFlow decides itself`, "Remove it.");
    const earlier = seen.get(name.toLowerCase());
    if (earlier) return refusal(`${earlier} and ${name} are one header, since case does not count`, "Remove one.");
    seen.set(name.toLowerCase(), name);
  }
  return undefined;
}
