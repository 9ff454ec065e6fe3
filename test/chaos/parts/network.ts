import type { Proxy } from "../../support/proxy.ts";
import type { Faults } from "../scene.ts";

/** What the network in front of any server can do. */
export function networkFaults(proxy: Proxy): Faults {
  return {
    "connections lost without the server's knowledge": { strike: proxy.strand },
    "connections go silent": { strike: proxy.silence, slow: true },
  };
}
