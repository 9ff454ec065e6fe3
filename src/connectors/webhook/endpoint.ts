import type http from "node:http";
import { FlowError } from "../../domain/errors.ts";
import { percentDecoded, REDACTED } from "../../lib/url.ts";
import { HttpRoute } from "../common/http/http-route.ts";

export interface Reply {
  readonly status: number;
  readonly retryAfter: string | undefined;
  /** Only the start of the body. */
  readonly body: string;
}

const KEPT_BODY_BYTES = 1000;

/** A webhook's URL and headers. Only its origin is ever shown, since all the rest may be secret. */
export class Endpoint {
  readonly origin: string;
  /** Without the user and the password, which are in `#headers`. */
  readonly #url: URL;
  readonly #headers: Readonly<Record<string, string>>;
  readonly #route: HttpRoute;
  /** The longest comes first, since it may hold another. */
  readonly #secrets: readonly (readonly [secret: string, shown: string])[];

  constructor(
    url: string,
    headers: Readonly<Record<string, string>>,
    private readonly timeoutMs: number,
  ) {
    const { username, password, origin } = new URL(url.trim());
    const login = Buffer.from(`${percentDecoded(username)}:${percentDecoded(password)}`).toString("base64");
    this.origin = origin;
    this.#url = Object.assign(new URL(url.trim()), { username: "", password: "" });
    this.#headers = username || password ? { ...headers, authorization: `Basic ${login}` } : headers;
    this.#route = new HttpRoute(this.#url, timeoutMs);
    this.#secrets = secretsOf(this.#url, Object.values(this.#headers)).toSorted(([a], [b]) => b.length - a.length);
  }

  /** Connects, and posts nothing. */
  async checkReachable(): Promise<void> {
    if (!(await this.#route.connects().catch((error: Error) => Promise.reject(this.#unreachableError(error)))))
      throw this.#timeoutError();
  }

  createAgent(signal: AbortSignal): http.Agent {
    return this.#route.createAgent(signal);
  }

  /** The timeout covers the whole request, from connecting to the end of the reply. */
  post(agent: http.Agent, own: http.OutgoingHttpHeaders, body: Buffer, signal: AbortSignal): Promise<Reply> {
    let timer: NodeJS.Timeout;
    const reply = new Promise<Reply>((resolve, reject) => {
      const headers = { ...this.#headers, ...own };
      const request = this.#route.request(this.#url, { method: "POST", agent, headers, signal });
      let settle = (error?: Error): void => reject(error);
      timer = setTimeout(() => {
        settle(this.#timeoutError());
        request.destroy();
      }, this.timeoutMs);
      request.on("error", (error) => settle(error));
      request.on("response", (response) => {
        let text = "";
        // From here on the status decides the outcome, even if the body times out or breaks off.
        settle = () => {
          const retryAfter = response.headers["retry-after"];
          resolve({ status: response.statusCode!, retryAfter, body: this.#excerptOf(text) });
        };
        // A secret that begins in the kept part must be read whole, or it would not be recognised.
        const enough = KEPT_BODY_BYTES + (this.#secrets[0]?.[0].length ?? 0);
        response.setEncoding("utf8").on("data", (chunk: string) => {
          if ((text += chunk).length > enough) response.destroy();
        });
        response.on("error", () => settle()).on("close", () => settle());
      });
      request.end(body);
    });
    return reply
      .catch((error: Error) => Promise.reject(error instanceof FlowError ? error : this.#unreachableError(error)))
      .finally(() => clearTimeout(timer));
  }

  /** An error page often quotes the address that was asked for, or the request's headers. */
  #excerptOf(body: string): string {
    let excerpt = "";
    for (let at = 0; at < Math.min(body.length, KEPT_BODY_BYTES);) {
      const [found, shown] = this.#secrets.find(([secret]) => body.startsWith(secret, at)) ?? [body[at]!, body[at]!];
      excerpt += shown;
      at += found.length;
    }
    return excerpt;
  }

  #unreachableError(error: Error): FlowError {
    const { reason, fix = "Check that the receiver runs at destination.url." } = this.#route.explain(error);
    const message = `cannot reach the webhook at ${this.origin}: ${reason}.`;
    return new FlowError("destination.webhook-unreachable", message, fix);
  }

  #timeoutError(): FlowError {
    return new FlowError(
      "destination.webhook-timeout",
      `the webhook at ${this.origin} did not answer within ${this.timeoutMs / 1000} s.`,
      "Make the receiver answer sooner, or raise destination.timeout, or lower settings.batchSize.",
    );
  }
}

/** Each spelling in which a reply may quote a secret, with what is shown in its place. */
function secretsOf({ pathname, search }: URL, headerValues: readonly string[]): [secret: string, shown: string][] {
  const ofUrl = [search, pathname].filter((part) => part.length > 1).flatMap((part) => [part, percentDecoded(part)]);
  // A token is often quoted without the scheme before it, such as Bearer.
  const tokens = headerValues.flatMap((value) => [value.trim(), value.trim().replace(/^\w+ +/, "")]).filter(Boolean);
  const ofHeaders = tokens.flatMap((token) => {
    const inJson = JSON.stringify(token).slice(1, -1);
    return [token, inJson, inJson.replaceAll("/", "\\/"), encodeURIComponent(token)];
  });
  return [
    ...ofUrl.map((secret): [string, string] => [secret, `${secret[0]}${REDACTED}`]),
    ...[...new Set(ofHeaders)].map((secret): [string, string] => [secret, REDACTED]),
  ];
}
