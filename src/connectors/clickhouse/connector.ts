import { type Connector, urlMistake } from "../common/connector.ts";
import { merge } from "../common/merge-option.ts";
import { parseAddress } from "./address.ts";

export const clickhouse: Connector = {
  schemes: ["clickhouse"],
  destination: {
    options: { merge },
    validate: ({ url }) => urlMistake(() => parseAddress(url)),
    load: async () => (await import("./destination.ts")).createClickHouseDestination,
  },
};
