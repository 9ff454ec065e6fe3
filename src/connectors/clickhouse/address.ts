import { FlowError } from "../../domain/errors.ts";
import { parseServerUrl } from "../../lib/url.ts";
import { readTlsParameters } from "../common/tls-parameters.ts";

const PORTS = { plain: 8123, secure: 8443 };
const PEM_PARAMETERS = ["sslrootcert", "sslcert", "sslkey"];
/** Other drivers' settings of pools, timeouts and compression. */
const HARMLESS = /^(compress(ion)?|(connect(ion)?|dial|read|socket|request)_?timeout|max_(open|idle)_conn\w*)$/i;

export type Address = ReturnType<typeof parseAddress>;

/** A parameter that was passed over in silence could be a demand for TLS, so an unknown one is refused. */
export function parseAddress(url: string) {
  const { user = "default", password = "", host, port, database = "default", parameters } = parseServerUrl(url);
  const { tls, others } = readTlsParameters(
    Object.entries(parameters).map(([name, value]) => [/^secure$/i.test(name) ? "tls" : name, value] as const),
  );
  const unknown = others.find((name) => !PEM_PARAMETERS.includes(name) && !HARMLESS.test(name));
  const { sslrootcert, sslcert, sslkey } = parameters;
  if (unknown !== undefined) throw badUrl(`has the parameter ${unknown}, which SyncFlow does not know`);
  if (tls === "unclear") throw badUrl("does not say clearly whether to use TLS");
  if (!tls && (sslrootcert ?? sslcert ?? sslkey) !== undefined) throw badUrl("names a certificate, and has no TLS");
  if ((sslcert === undefined) !== (sslkey === undefined)) throw badUrl("has only one of sslcert and sslkey");
  const server = `${host.includes(":") ? `[${host}]` : host}:${port ?? PORTS[tls ? "secure" : "plain"]}`;
  if (!URL.canParse(`http://${server}`) || host.includes("/")) throw badUrl("names no host that HTTP can reach");
  const root = sslrootcert === "system" ? undefined : sslrootcert;
  return { user, password, server, database, secure: tls ?? false, pems: [root, sslcert, sslkey] };
}

function badUrl(what: string): FlowError {
  const fix =
    "Write it as clickhouse://user:password@host:8123/database. TLS is set with secure=true, and then sslrootcert, sslcert and sslkey.";
  return new FlowError("destination.bad-url", `the destination's URL ${what}.`, fix);
}
