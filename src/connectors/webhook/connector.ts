import { durationUpTo, text } from "../../lib/fields.ts";
import type { Connector } from "../common/connector.ts";
import { FORMAT_OPTION } from "../common/records/format-option.ts";
import { HeadersSchema, twoLogins } from "./headers.ts";

export const webhook: Connector = {
  schemes: ["http", "https"],
  recordSink: {
    options: {
      ...FORMAT_OPTION,
      secret: { schema: text(4096), secret: true },
      headers: { schema: HeadersSchema, secret: "sent" },
      timeout: { schema: durationUpTo("10m", "Try 10s.") },
    },
    validate: twoLogins,
    load: async () => (await import("./sink.ts")).createWebhookSink,
  },
};
