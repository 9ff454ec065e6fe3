import { inject } from "vitest";

export { startNats } from "./local-servers.ts";

/** The nats-server that all test files share, with its credentials. */
export function natsUrl(): string {
  return inject("natsUrl");
}
