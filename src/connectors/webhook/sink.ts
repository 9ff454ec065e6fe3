import { createHmac, hash } from "node:crypto";
import type { Agent, OutgoingHttpHeaders } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { FlowError, isKind } from "../../domain/errors.ts";
import type { DestinationDefinition, PipelineIdentity } from "../../domain/pipeline.ts";
import type { ChangeRecord, RecordSink } from "../../domain/record.ts";
import { Wait } from "../../domain/waits.ts";
import { parseDuration } from "../../lib/units.ts";
import { Endpoint, type Reply } from "./endpoint.ts";
import { failureOf, retryAfterMs, retryAfterWait, throttlingOf } from "./replies.ts";

const DEFAULT_TIMEOUT = "10s";
const MAX_EVENTS = 500;
const MAX_BODY_BYTES = 512 * 1024;
/** A failed post is retried quickly before the run ends, since the next run would send its whole batch again. */
const RETRY_PAUSES_MS = [100, 400];
const [FIRST_THROTTLE_PAUSE_MS, LONGEST_THROTTLE_PAUSE_MS] = [100, 10_000];
/** A longer `Retry-After` ends the run, so that the status shows it. */
const MAX_WAIT_IN_RUN_MS = 30_000;

/** Posts batches of events, one at a time. A `Retry-After`, and a size limit learned from a 413, outlast the run. */
export function createWebhookSink({ id: pipelineId }: PipelineIdentity, definition: DestinationDefinition): RecordSink {
  const { url, secret, headers = {}, timeout = DEFAULT_TIMEOUT } = definition;
  const endpoint = new Endpoint(url, headers, parseDuration(timeout)!);
  const addsId = (definition.format ?? "debezium") === "debezium";
  const limits = { records: MAX_EVENTS, bytes: MAX_BODY_BYTES };
  /** The earliest time for the next post, from the receiver's last `Retry-After`. */
  let notBefore = 0;

  async function send(records: readonly ChangeRecord[], agent: Agent, signal: AbortSignal): Promise<void> {
    // An envelope gets its id as the first field, without being parsed. In a flat record, that may be a column's name.
    const events = records.map(({ id, route, value }) =>
      addsId && route === undefined ? `{"id":"${id}",${value!.toString().slice(1)}` : value,
    );
    const body = Buffer.from(`{"events":[${events.join()}]}`);
    for (let tries = 0; ; tries++) {
      try {
        const reply = await postWhenAllowed(body, agent, signal);
        const failure = failureOf(reply, endpoint.origin);
        if (!failure) return;
        notBefore = Date.now() + retryAfterMs(reply.retryAfter, Date.now());
        // Halve the size limit, unless the body was a single event: that says nothing about how many small ones fit.
        if (reply.status === 413 && records.length > 1) limits.bytes = Math.min(limits.bytes, body.length >> 1);
        throw failure;
      } catch (error) {
        signal.throwIfAborted();
        const pause = RETRY_PAUSES_MS[tries];
        const isTransient = isKind(error, "outage") && /-(unavailable|unreachable)$/.test(error.code);
        if (!isTransient || pause === undefined) throw error;
        await sleep(pause, null, { signal });
      }
    }
  }

  /** Posts until the receiver does not throttle. That stays within the run, since a new one would repeat its batch. */
  async function postWhenAllowed(body: Buffer, agent: Agent, signal: AbortSignal): Promise<Reply> {
    const wait = new Wait(signal);
    try {
      for (let pauseMs = FIRST_THROTTLE_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_THROTTLE_PAUSE_MS)) {
        throwIfWaitIsLong();
        if (Date.now() < notBefore && wait.forMs === 0) wait.name(retryAfterWait(endpoint.origin));
        while (Date.now() < notBefore) await sleep(notBefore - Date.now(), null, { signal });
        const reply = await endpoint.post(agent, headersFor(body, secret), body, signal);
        const cause = throttlingOf(reply, endpoint.origin);
        if (!cause) return reply;
        wait.name(cause);
        notBefore = Date.now() + Math.max(retryAfterMs(reply.retryAfter, Date.now()), pauseMs);
      }
    } finally {
      wait.end();
    }
  }

  function throwIfWaitIsLong(): void {
    if (notBefore - Date.now() <= MAX_WAIT_IN_RUN_MS) return;
    const message = `the webhook at ${endpoint.origin} asked for no requests until ${new Date(notBefore).toISOString()}.`;
    const fix = "Wait until then, or let the receiver take more.";
    throw new FlowError("destination.webhook-retry-after", message, fix);
  }

  return {
    format: { style: definition.format, name: pipelineId, keys: "none", tombstones: false, schemas: false },
    identity: `${endpoint.origin}/${hash("sha256", new URL(url).pathname)}`,
    async check() {
      throwIfWaitIsLong();
      await endpoint.checkReachable();
      return [];
    },
    async open(signal) {
      const agent = endpoint.createAgent(signal);
      return { limits, send: (records) => send(records, agent, signal) };
    },
  };
}

function headersFor(body: Buffer, secret: string | undefined): OutgoingHttpHeaders {
  const headers = { "content-type": "application/json", "content-length": body.length, "user-agent": "SyncFlow" };
  if (secret === undefined) return headers;
  const time = Math.floor(Date.now() / 1000);
  const signature = createHmac("sha256", secret).update(`${time}.`).update(body).digest("hex");
  return { ...headers, "syncflow-timestamp": time, "syncflow-signature": `sha256=${signature}` };
}
