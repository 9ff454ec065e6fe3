import { type Connector, urlMistake } from "../common/connector.ts";
import { parseAddress } from "./address.ts";

export const clickhouse: Connector = {
  schemes: ["clickhouse"],
  destination: {
    validate: ({ url }) => urlMistake(() => parseAddress(url)),
    load: async () => (await import("./destination.ts")).createClickHouseDestination,
  },
};
