import type { NodeConnectionOptions } from "@nats-io/transport-node";
import { FlowError } from "../../domain/errors.ts";
import { percentDecoded } from "../../lib/url.ts";
import { readTlsParameters } from "../common/tls-parameters.ts";

export interface NatsAddress {
  /** The hosts without the credentials, so it is safe to show. */
  readonly hosts: string;
  readonly options: NodeConnectionOptions;
}

const HOST = /^([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?$/i;

/** Reads `nats://user:password@a:4222,nats://b:4222`. A user without a password is a token. tls:// or `?tls=true` requires TLS. */
export function parseAddress(url: string): NatsAddress {
  const servers: string[] = [];
  const options: NodeConnectionOptions = { servers };
  // A password may hold commas and at signs. So an entry ends at the next scheme, and its hosts follow the last `@`.
  for (const entry of url.trim().split(/\s*,\s*(?=\w+:\/\/)/)) {
    const [, scheme = "nats", credentials, hosts = "", query] =
      /^(?:(\w+):\/\/)?(?:(.*)@)?([^?]*)(.*)$/s.exec(entry) ?? [];
    const { tls, others } = readTlsParameters(new URLSearchParams(query));
    const listed = hosts.split(",").map((host) => host.trim().replace(/\/$/, ""));
    if (!/^(nats|tls)$/i.test(scheme) || !listed.every(isHost) || tls === "unclear" || others.length > 0) {
      const fix =
        "Write nats://host:4222 or tls://user:password@host:4222, with commas between servers. The only parameter is tls=true.";
      throw new FlowError("queue.bad-url", "nats.url is not a list of NATS addresses.", fix);
    }
    servers.push(...listed);
    if (tls || scheme.toLowerCase() === "tls") options.tls = {};
    if (credentials) Object.assign(options, parseLogin(credentials));
  }
  return { hosts: servers.join(","), options };
}

function isHost(host: string): boolean {
  return HOST.test(host) && URL.canParse(`nats://${host}`);
}

function parseLogin(text: string): NodeConnectionOptions {
  const colon = text.indexOf(":");
  return colon < 0
    ? { token: percentDecoded(text) }
    : { user: percentDecoded(text.slice(0, colon)), pass: percentDecoded(text.slice(colon + 1)) };
}
