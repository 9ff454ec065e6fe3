import { durationUpTo, text } from "../../lib/fields.ts";
import type { Connector } from "../common/connector.ts";
import { FORMAT_OPTION } from "../common/records/format-option.ts";

export const webhook: Connector = {
  schemes: ["http", "https"],
  recordSink: {
    options: {
      ...FORMAT_OPTION,
      secret: { schema: text(4096), secret: true },
      timeout: { schema: durationUpTo("10m", "Try 10s.") },
    },
    load: async () => (await import("./sink.ts")).createWebhookSink,
  },
};
