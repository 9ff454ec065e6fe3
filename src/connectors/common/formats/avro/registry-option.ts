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
  ),
  secret: "url",
  fixIfMisplaced: "Remove it. Only Kafka's records can be Avro.",
};
