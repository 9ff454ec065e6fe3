import { rule, serverUrl } from "../../../../lib/fields.ts";
import type { Option } from "../../connector.ts";

/** `source.registry` and `destination.registry`. */
export const REGISTRY_OPTION: Option = {
  schema: serverUrl(["http", "https"]).check(
    rule(
      (url) => !URL.canParse(url) || new URL(url).search === "",
      "a URL without a query",
      "Write it as https://user:password@host/path.",
    ),
    // Otherwise a part of the password would be taken for the host, which errors show.
    rule(
      (url) => !URL.canParse(url) || !new URL(url).pathname.includes("@"),
      "a URL without an @ after a /",
      "In a password, write / as %2F.",
    ),
  ),
  secret: "url",
  fixIfMisplaced: "Remove it. Only Kafka's records can be Avro.",
};
