import type { IncomingMessage } from "node:http";
import { text as readText } from "node:stream/consumers";
import * as Option from "effect/Option";
import * as Schema from "effect/Schema";
import { FlowError } from "../../../../domain/errors.ts";
import { withScope } from "../../../../lib/signals.ts";
import { percentDecoded } from "../../../../lib/url.ts";
import { HttpRoute } from "../../http/http-route.ts";

export interface RegisteredSchema {
  /** `AVRO`, `PROTOBUF` or `JSON`. */
  readonly type: string;
  readonly text: string;
  /** The schemas that it refers to, each after those that it refers to itself. */
  readonly referenced: readonly string[];
}

interface Reply {
  readonly status: number;
  readonly body: string;
}

const TIMEOUT_MS = 15_000;
const MAX_REASON_LENGTH = 300;
const MEDIA_TYPE = "application/vnd.schemaregistry.v1+json";

const optional = <Field extends Schema.Top>(field: Field) => Schema.optionalKey(Schema.NullOr(field));
const Stored = Schema.Struct({
  schema: Schema.String,
  schemaType: optional(Schema.String),
  references: optional(Schema.Array(Schema.Struct({ subject: Schema.String, version: Schema.Number }))),
});
const Identified = Schema.Struct({ id: Schema.Number });
const Refusal = Schema.fromJsonString(Schema.Struct({ message: Schema.String }));
const Types = Schema.Array(Schema.String);

/** A client of Confluent's schema registry API. Errors show only the URL's origin, since the rest may be secret. */
export class SchemaRegistry {
  readonly #url: URL;
  readonly #name: string;
  readonly #route: HttpRoute;

  /** Aborting `signal` ends every request. */
  constructor(
    url: string,
    private readonly side: "source" | "destination",
    private readonly signal: AbortSignal,
  ) {
    this.#url = new URL(url.trim());
    this.#route = new HttpRoute(this.#url, TIMEOUT_MS);
    this.#name = `the schema registry at ${this.#url.origin}`;
  }

  /** Throws unless a registry answers, and accepts the credentials. */
  async check(): Promise<void> {
    const reply = await this.#request("/schemas/types");
    // An account may be allowed its own subjects and nothing else.
    if (reply.status !== 403) this.#parse(Types, reply);
  }

  /** Null if the registry has no schema with this id. */
  async schemaOf(id: number): Promise<RegisteredSchema | null> {
    // An id is a signed 32-bit number, and a registry may answer a larger one with any error.
    const reply = id < 2 ** 31 ? await this.#request(`/schemas/ids/${id}`) : null;
    if (!reply || reply.status === 404) {
      // A wrong path gives a 404 too.
      await this.check();
      return null;
    }
    const stored = this.#parse(Stored, reply);
    return { type: stored.schemaType ?? "AVRO", text: stored.schema, referenced: await this.#referencedBy(stored) };
  }

  /** Gives the schema's id, and makes it the subject's next version if it is new there. `table` is for errors. */
  async register(subject: string, schema: string, table: string): Promise<number> {
    let reply = await this.#findOrAdd(subject, schema);
    // Apicurio also answers 409 when another request has just made the subject, such as our own that timed out.
    if (reply.status === 409) reply = await this.#findOrAdd(subject, schema);
    if (reply.status !== 409 && reply.status !== 422) return this.#parse(Identified, reply).id;

    const said = Option.getOrUndefined(Schema.decodeUnknownOption(Refusal)(reply.body))?.message ?? "";
    const reason = said.replace(/\s+/g, " ").slice(0, MAX_REASON_LENGTH).replace(/\.?$/, ".");
    const refused = `${this.#name} refuses the schema of ${table}`;
    if (reply.status === 422) {
      const fix =
        "Let the registry take new schemas for that subject, as in its mode READWRITE. Then start the pipeline.";
      throw new FlowError("destination.schema-refused", `${refused} for the subject ${subject}: ${reason}`, fix);
    }
    const fix = `Once its consumers can read the new schema, set the subject's compatibility to NONE, with PUT /config/${subject}. Then start the pipeline. No change is lost.`;
    const message = `${refused} as incompatible with the subject ${subject}: ${reason}`;
    throw new FlowError("destination.schema-incompatible", message, fix);
  }

  /** Asking first serves an account or a registry that is read-only, and makes no version of a schema that is known. */
  async #findOrAdd(subject: string, schema: string): Promise<Reply> {
    const path = `/subjects/${encodeURIComponent(subject)}`;
    const body = JSON.stringify({ schema });
    const found = await this.#request(path, body);
    return found.status === 404 ? this.#request(`${path}/versions`, body) : found;
  }

  async #referencedBy({ references }: typeof Stored.Type, seen = new Set<string>()): Promise<string[]> {
    const texts: string[] = [];
    for (const { subject, version } of references ?? []) {
      const path = `/subjects/${encodeURIComponent(subject)}/versions/${version}?deleted=true`;
      if (seen.has(path)) continue;
      seen.add(path);
      const stored = this.#parse(Stored, await this.#request(path));
      texts.push(...(await this.#referencedBy(stored, seen)), stored.schema);
    }
    return texts;
  }

  #parse<Value>(schema: Schema.Codec<Value, unknown>, { status, body }: Reply): Value {
    const value = Schema.decodeUnknownOption(Schema.fromJsonString(schema))(body);
    if (status === 200 && Option.isSome(value)) return value.value;
    const { side } = this;
    const answered = `${this.#name} answered ${status}`;
    if (status === 401 || status === 403) {
      const fix = `Put an account that may do this into ${side}.registry, as https://user:password@host.`;
      throw new FlowError(`${side}.registry-unauthorized`, `${answered}.`, fix);
    }
    if (status >= 500 || status === 408 || status === 429)
      throw new FlowError(`${side}.registry-unreachable`, `${answered}.`, "Look at the registry's log.");
    const fix = `Check the path in ${side}.registry. Apicurio's ends in /apis/ccompat/v7, or v6 in older releases.`;
    throw new FlowError(`${side}.registry-unreachable`, `${answered}, but not as Confluent's API does.`, fix);
  }

  /** With a `body`, it is a POST. Requests are rare, so each has a connection of its own. */
  async #request(path: string, body?: string): Promise<Reply> {
    const { origin, pathname, username, password } = this.#url;
    const url = new URL(origin + pathname.replace(/\/+$/, "") + path);
    const auth = username || password ? `${percentDecoded(username)}:${percentDecoded(password)}` : undefined;
    const headers = { accept: MEDIA_TYPE, ...(body && { "content-type": MEDIA_TYPE }) };
    const timeout = AbortSignal.timeout(TIMEOUT_MS);
    const exchange = async (signal: AbortSignal): Promise<Reply> => {
      const options = { method: body ? "POST" : "GET", agent: this.#route.createAgent(signal), auth, headers, signal };
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        this.#route.request(url, options).on("response", resolve).on("error", reject).end(body);
      });
      return { status: response.statusCode!, body: await readText(response) };
    };
    try {
      return await withScope(exchange, AbortSignal.any([this.signal, timeout]));
    } catch (error) {
      this.signal.throwIfAborted();
      const { reason, fix = `Check that it runs at ${this.side}.registry.` } = this.#route.explain(error as Error);
      const cause = timeout.aborted ? `no answer within ${TIMEOUT_MS / 1000} s` : reason;
      throw new FlowError(`${this.side}.registry-unreachable`, `cannot reach ${this.#name}: ${cause}.`, fix);
    }
  }
}
