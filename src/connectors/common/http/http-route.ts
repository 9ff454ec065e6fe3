import http from "node:http";
import https from "node:https";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";
import { withScope } from "../../../lib/signals.ts";
import { type Proxy, proxyFor } from "./proxy.ts";

/** Many servers close an idle connection after 5 s. Closing it first avoids a request on a closing connection. */
const IDLE_TIMEOUT_MS = 4000;
const PROXY_LOGIN_NEEDED = 407;
const UNTRUSTED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY/;

/** Why a server was not reached. `reason` follows "cannot reach the server: ". Neither holds a secret. */
interface Obstacle {
  readonly reason: string;
  /** Undefined if nothing better is known than to check that the server runs. */
  readonly fix?: string | undefined;
}

class ProxyError extends Error {
  constructor(
    message: string,
    readonly fix: string,
  ) {
    super(message);
  }
}

/** The way to one HTTP server: direct, or through the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose. */
export class HttpRoute {
  readonly #origin: URL;
  readonly #secure: boolean;
  readonly #proxy: Proxy | null;

  constructor(
    url: URL,
    private readonly connectTimeoutMs: number,
  ) {
    this.#origin = new URL(url.origin);
    this.#secure = url.protocol === "https:";
    this.#proxy = proxyFor(url, process.env);
  }

  /** Creates an agent that keeps one connection open between requests, until `signal` is aborted. */
  createAgent(signal: AbortSignal): http.Agent {
    const options = { keepAlive: true, maxSockets: 1, timeout: IDLE_TIMEOUT_MS };
    const proxy = this.#proxy?.url;
    const proxied = proxy && new (this.#secure ? HttpsProxyAgent : HttpProxyAgent)(proxy, options);
    // Until the proxy has answered, its connection belongs to no request, so nothing else would end it.
    if (proxied) Object.assign(proxied.connectOpts, { signal, timeout: 2 * this.connectTimeoutMs });
    const agent = proxied ?? new (this.#secure ? https : http).Agent(options);
    signal.addEventListener("abort", () => agent.destroy());
    return agent;
  }

  /**
   * Like `http.request`, with an agent from `createAgent`. If the proxy refuses, the request emits an error before any
   * response, so that the proxy's answer is not taken for the server's. Pass what it throws or emits to `explain`.
   */
  request(url: URL, options: http.RequestOptions & { agent: http.Agent }): http.ClientRequest {
    const proxy = this.#proxy;
    if (proxy && !proxy.url)
      throw new ProxyError(
        `${proxy.variable} is not the URL of an HTTP proxy`,
        "Write it as http://user:password@host:3128, and restart SyncFlow.",
      );
    const request = (this.#secure ? https : http).request(url, options);
    if (!proxy) return request;
    const refuses = (status = 0): boolean => (this.#secure ? status !== 200 : status === PROXY_LOGIN_NEEDED);
    return request.once(this.#secure ? "proxyConnect" : "response", ({ statusCode }: { statusCode?: number }) => {
      if (refuses(statusCode)) request.emit("error", this.#refusal(proxy, statusCode));
    });
  }

  /** Connects, with TLS where the URL says so, and sends no data. Resolves to false if that takes too long. */
  connects(): Promise<boolean> {
    return withScope(async (signal) => {
      const request = this.request(this.#origin, { method: "OPTIONS", agent: this.createAgent(signal), signal });
      return new Promise<boolean>((resolve, reject) => {
        const timer = setTimeout(resolve, this.connectTimeoutMs, false);
        signal.addEventListener("abort", () => clearTimeout(timer));
        request.on("error", reject);
        // Without TLS there is no tunnel, so only a request shows whether the proxy lets SyncFlow in.
        if (this.#proxy && !this.#secure) request.on("response", () => resolve(true)).end();
        else
          request.on("socket", (socket) =>
            socket.once(this.#secure ? "secureConnect" : "connect", () => resolve(true)),
          );
      });
    });
  }

  explain(error: NodeJS.ErrnoException): Obstacle {
    if (error instanceof ProxyError) return { reason: error.message, fix: error.fix };
    const cause = error.code ?? error.message;
    const obstacle = tlsObstacle(cause, this.#origin.hostname);
    const { url, variable } = this.#proxy ?? {};
    if (!url) return obstacle ?? { reason: cause };
    return {
      reason: `${obstacle?.reason ?? cause}, through the proxy at ${url.origin}`,
      fix: obstacle?.fix ?? `Check that the proxy in ${variable} runs, or add the host to NO_PROXY.`,
    };
  }

  #refusal({ url, variable }: Proxy, status: number | undefined): ProxyError {
    const fix =
      status === PROXY_LOGIN_NEEDED || status === 401
        ? `Put the right user:password@ into ${variable}, and restart SyncFlow.`
        : `Check that the server runs and that the proxy may connect to ${this.#origin.host}, or add the host to NO_PROXY.`;
    return new ProxyError(`the proxy at ${url!.origin} answered ${status}`, fix);
  }
}

function tlsObstacle(code: string, host: string): Obstacle | null {
  const obstacle = (what: string, fix: string): Obstacle => ({ reason: `${what} (${code})`, fix });
  if (code === "CERT_HAS_EXPIRED") return obstacle("its certificate has expired", "Renew the certificate.");
  if (code === "CERT_NOT_YET_VALID") return obstacle("its certificate is not valid yet", "Check this machine's clock.");
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID")
    return obstacle(`its certificate is not for ${host}`, "Use a host that the certificate names, or issue a new one.");
  if (UNTRUSTED.test(code))
    return obstacle(
      "its certificate is not from a trusted authority",
      "Name the authority's PEM file in NODE_EXTRA_CA_CERTS, and restart SyncFlow. The server must send its whole chain.",
    );
  if (code === "EPROTO" || code.startsWith("ERR_SSL_"))
    return obstacle(
      "the TLS handshake failed",
      "Check that this port speaks HTTPS, and asks for no client certificate.",
    );
  return null;
}
