import { type InputError, inputError } from "../domain/input-error.ts";
import { isWebUrl, mapWebSecrets, parseWebUrl, restoreWebUrl } from "./web-url.ts";

/** Decoded parts. As in libpq, the parameters `user`, `password`, `host`, `port` and `dbname` take precedence. */
export interface ServerUrl {
  /** In lower case, without `://`. */
  readonly scheme: string;
  readonly user: string | undefined;
  readonly password: string | undefined;
  /** A name, an address (IPv6 without its brackets) or the folder of a Unix socket. */
  readonly host: string;
  readonly port: number | undefined;
  readonly database: string | undefined;
  /** The query without the five parameters above. */
  readonly parameters: Readonly<Record<string, string>>;
}

/** Stands in for a secret wherever one would be shown. */
export const REDACTED = "***";

/** The parts as they were written. */
interface UrlParts {
  readonly scheme: string;
  readonly user: string | undefined;
  readonly password: string | undefined;
  readonly address: string;
  readonly path: string;
  readonly query: readonly (readonly [name: string, value: string])[];
}

const SECRET_PARAMETER = /password|passwd|pwd|secret|token/i;
const WELL_KNOWN = String.raw`(?:user|password|host|port|dbname|options|application_name|connect_timeout|channel_binding|target_session_attrs|ssl\w*)`;
const WELL_KNOWN_PARAMETER = new RegExp(`^${WELL_KNOWN}$`);
const QUERY_START = new RegExp(`\\?(?=${WELL_KNOWN}=)`);
const ADDRESS = /^(?:\[([\da-f:.]+(?:%[\w.]+)?)\]|([\p{L}\p{N}_.%-]*))(?::(\d*))?$/iu;
const FORM = "Write it as scheme://user:password@host:port/database.";
const ENCODE = "In a password or a name, write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25.";

/** Accepts a password that is not percent-encoded, as people paste it. Its InputError quotes no part of the URL. */
export function parseServerUrl(url: string): ServerUrl {
  if (isWebUrl(url)) return webServerOf(parseWebUrl(url));
  const parts = split(url);
  const [, bracketed, named, writtenPort] = ADDRESS.exec(parts.address) ?? [];
  const { user, password, host, port, dbname, ...parameters } = Object.fromEntries(
    parts.query.map(([name, value]) => [percentDecoded(name), percentDecoded(value)]),
  );
  const server = {
    scheme: parts.scheme.toLowerCase(),
    user: user || percentDecoded(parts.user ?? "") || undefined,
    password: password || percentDecoded(parts.password ?? "") || undefined,
    host: host || bracketed?.replace("%25", "%") || percentDecoded(named ?? ""),
    port: parsePort(port || writtenPort),
    database: dbname || percentDecoded(parts.path.slice(1)) || undefined,
    parameters,
  };
  if (server.host === "") throw invalid("the URL names no host", FORM);
  return server;
}

/** The result is always safe to show. If the URL cannot be parsed, only its scheme is kept. */
export function redactUrl(url: string): string {
  try {
    if (isWebUrl(url)) return mapWebSecrets(url, () => REDACTED);
    parseServerUrl(url);
    return join(mapSecrets(split(url), () => REDACTED));
  } catch {
    return `${/^[a-z][a-z\d+.-]{0,30}:\/\//i.exec(url.trim())?.[0] ?? ""}${REDACTED}`;
  }
}

/** Undoes `redactUrl`. Returns null if `original` lacks the secret, or is for another server or user. */
export function restoreUrl(url: string, original: string | undefined): string | null {
  if (isWebUrl(url)) return restoreWebUrl(url, original, REDACTED);
  const wanted: string[] = [];
  const restored = mapSecrets(split(url), (name, value) => {
    if (percentDecoded(value) !== REDACTED) return value;
    wanted.push(name);
    return encodeURIComponent(secretOf(original, name) ?? "");
  });
  if (wanted.length === 0) return url;
  if (original === undefined || wanted.some((name) => secretOf(original, name) === undefined)) return null;
  if (url.trim() === redactUrl(original)) return original;
  const [now, before] = [parseServerUrl(url), parseServerUrl(original)];
  const sameAccount = now.host === before.host && now.port === before.port && now.user === before.user;
  return sameAccount ? join(restored) : null;
}

/** The host, port and database, as in `db:5432/shop`. It holds no secret. */
export function locationOf(url: string): string {
  const { host, port, database } = parseServerUrl(url);
  return `${host}${port === undefined ? "" : `:${port}`}${database === undefined ? "" : `/${database}`}`;
}

export function withPassword(url: string, password: string): string {
  const parts = split(url);
  return join({ ...parts, user: parts.user ?? "", password: encodeURIComponent(password) });
}

/** Leaves out the credentials and the path, since a webhook may have a secret in either. */
function webServerOf({ protocol, hostname: host, port }: URL): ServerUrl {
  const scheme = protocol.slice(0, -1);
  const absent = { user: undefined, password: undefined, database: undefined };
  return { scheme, host, port: parsePort(port), parameters: {}, ...absent };
}

function secretOf(url: string | undefined, name: string): string | undefined {
  if (url === undefined) return undefined;
  const { password, parameters } = parseServerUrl(url);
  return name === "password" ? password : parameters[name];
}

function split(url: string): UrlParts {
  const [, scheme, rest] = /^([a-z][a-z\d+.-]{0,30}):\/\/(.*)$/is.exec(url.trim()) ?? [];
  if (scheme === undefined || rest === undefined) throw invalid("the URL does not begin with a scheme and ://", FORM);
  if (/\p{Cc}|\p{Cs}/u.test(rest)) throw invalid("the URL holds a line break or a control character", FORM);

  const at = endOfCredentials(rest);
  const [user, password] = at < 0 ? [] : splitAtFirst(rest.slice(0, at), ":");
  const [location, query] = splitAtFirst(rest.slice(at + 1), "?");
  const [address, database] = splitAtFirst(location, "/");
  // This is ambiguous: `u:p@host/my@db` and `u:p@ss/word@host` have the same form.
  if (/[/?]/.test(user ?? "") || (/[/?]/.test(password ?? "") && database === undefined))
    throw invalid("the URL can be read in two ways, since an @ follows a / or a ?", ENCODE);
  if (address.includes(",")) throw invalid("the URL names several hosts", "Name one host.");
  if (!ADDRESS.test(address))
    throw invalid("the URL's host or port is malformed", `${FORM} An IPv6 address goes in [brackets].`);
  return { scheme, user, password, address, path: database === undefined ? "" : `/${database}`, query: pairs(query) };
}

/** The last `@`, not counting those in a query such as `?user=me@example.com`. */
function endOfCredentials(rest: string): number {
  const queryStart = rest.search(QUERY_START);
  if (queryStart >= 0) {
    const at = rest.lastIndexOf("@", queryStart);
    if (ADDRESS.test(splitAtFirst(rest.slice(at + 1, queryStart), "/")[0])) return at;
  }
  return rest.lastIndexOf("@");
}

function pairs(query: string | undefined): UrlParts["query"] {
  let afterSecret = false;
  return (query?.split("&") ?? []).filter(Boolean).map((pair) => {
    const [name, value] = splitAtFirst(pair, "=");
    if (value === undefined) throw invalid("a parameter of the URL has no value", ENCODE);
    if (afterSecret && !WELL_KNOWN_PARAMETER.test(name))
      throw invalid("what follows the password parameter may be part of it", `Put the password last. ${ENCODE}`);
    afterSecret = SECRET_PARAMETER.test(percentDecoded(name));
    return [name, value];
  });
}

function mapSecrets(parts: UrlParts, change: (name: string, value: string) => string): UrlParts {
  // In a NATS URL, a user without a password is a token.
  const userIsToken = /^(nats|tls)$/i.test(parts.scheme) && parts.password === undefined;
  return {
    ...parts,
    user: userIsToken && parts.user ? change("user", parts.user) : parts.user,
    password: parts.password && change("password", parts.password),
    query: parts.query.map(([name, value]) => [
      name,
      value && SECRET_PARAMETER.test(percentDecoded(name)) ? change(percentDecoded(name), value) : value,
    ]),
  };
}

function join({ scheme, user, password, address, path, query }: UrlParts): string {
  const credentials = user === undefined ? "" : `${user}${password === undefined ? "" : `:${password}`}@`;
  const parameters = query.map((pair) => pair.join("=")).join("&");
  return `${scheme}://${credentials}${address}${path}${parameters && `?${parameters}`}`;
}

function parsePort(text: string | undefined): number | undefined {
  if (!text) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= 65_535) return Number(text);
  throw invalid("the URL's port is not a number from 1 to 65535", FORM);
}

/** Text that is not valid percent-encoding is returned as it is, since its author did not encode it. */
export function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function splitAtFirst(text: string, separator: string): [before: string, after?: string] {
  const at = text.indexOf(separator);
  return at < 0 ? [text] : [text.slice(0, at), text.slice(at + 1)];
}

function invalid(message: string, fix: string): InputError {
  return inputError("url.invalid", message, fix);
}
