// proxy-from-env would not do here. It lets no name in NO_PROXY cover its subdomains, knows no ranges of addresses, and
// speaks TLS to a proxy that is written without a scheme.
import { BlockList, isIP } from "node:net";
import { parseServerUrl } from "../../../lib/url.ts";

type Environment = Readonly<Record<string, string | undefined>>;

export interface Proxy {
  /** The variable that names it, for messages. */
  readonly variable: string;
  /** It may hold credentials, so only its origin is shown. Null if the variable is not the URL of an HTTP proxy. */
  readonly url: URL | null;
}

/** The proxy that the environment names for a URL, or null if the URL is to be reached directly. */
export function proxyFor(target: URL, env: Environment): Proxy | null {
  const findSet = (name: string) => [name, name.toUpperCase()].find((each) => env[each]?.trim());
  const variable = findSet(`${target.protocol.slice(0, -1)}_proxy`);
  const exceptions = env[findSet("no_proxy") ?? ""]?.toLowerCase().split(/[\s,]+/) ?? [];
  if (!variable || exceptions.some((entry) => entry !== "" && covers(entry, target))) return null;
  return { variable, url: parseProxyUrl(env[variable]!.trim()) };
}

function parseProxyUrl(text: string): URL | null {
  const [, scheme = "http", rest] = /^(?:([a-z\d]+):\/\/)?(.*)$/is.exec(text)!;
  if (!/^https?$/i.test(scheme)) return null;
  try {
    // Under another scheme than http, this accepts a password that is not percent-encoded.
    const { host, port = "", user = "", password = "" } = parseServerUrl(`proxy://${rest}`);
    const login = `${encodeURIComponent(user)}:${encodeURIComponent(password)}`;
    return new URL(`${scheme}://${login}@${isIP(host) === 6 ? `[${host}]` : host}:${port}`);
  } catch {
    return null;
  }
}

/** An entry is `*`, a domain with its subdomains, an address, or a range such as 10.0.0.0/8. It may end in a port. */
function covers(entry: string, { hostname, port, protocol }: URL): boolean {
  const [, name = entry, onlyPort] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (onlyPort !== undefined && onlyPort !== (port || (protocol === "https:" ? "443" : "80"))) return false;
  if (name === "*") return true;
  const host = bare(hostname);
  if (isIP(host) !== 0) return isInRange(host, bare(name));
  return `.${host}`.endsWith(`.${bare(name).replace(/^\*?\./, "")}`);
}

function isInRange(address: string, range: string): boolean {
  const [family, width] = isIP(address) === 6 ? (["ipv6", 128] as const) : (["ipv4", 32] as const);
  const [, network = range, bits = width] = /^(.*)\/(\d+)$/.exec(range) ?? [];
  if (isIP(network) !== isIP(address) || Number(bits) > width) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits), family);
  return list.check(address, family);
}

/** Without an IPv6 address's brackets, or a name's final dot. */
function bare(host: string): string {
  return host.replace(/^\[|[\].]$/g, "");
}
