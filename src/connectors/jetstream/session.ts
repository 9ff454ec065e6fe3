// This publishes with a reply subject of its own rather than through the library's `publish`. That call times each
// message by the clock, so a pause of our process, or a long queue in the socket, would count as a broker's failure.
import { createInbox, headers as newHeaders, type Msg } from "@nats-io/transport-node";
import { type FlowError, toFlowError } from "../../domain/errors.ts";
import type { QueueSession } from "../../domain/queue.ts";
import { Wait } from "../../domain/waits.ts";
import { type ChunkLog, totalBytesOf } from "../common/queue/chunk-log.ts";
import { CHUNK_HEADER } from "../common/queue/chunk.ts";
import { lostError } from "../common/queue/errors.ts";
import { RunAssembler } from "../common/queue/frame-assembler.ts";
import { FrameSplitter } from "../common/queue/frame-splitter.ts";
import { SendWindow } from "../common/queue/send-window.ts";
import { Watchdog } from "../common/queue/watchdog.ts";
import type { Connection } from "./client.ts";
import {
  dataDirFullError,
  PACED,
  slowServer,
  refusedError,
  SILENCE_TIMEOUT_SECONDS,
  silentServerError,
  toQueueError,
} from "./errors.ts";
import { addConsumer, ChunkReader } from "./reader.ts";
import type { WritePacer } from "./write-pacer.ts";

/** The part of the server's `max_payload` that is left free for headers. */
const HEADER_ROOM_BYTES = 256;
/** About what JetStream stores for a message beside its payload and subject: our header, and its own bookkeeping. */
const STORED_OVERHEAD_BYTES = 90;
const SLOW_CONFIRMATION_MS = 500;

interface SessionOptions {
  readonly stream: string;
  /** The run's own subject. Its consumer reads no other. */
  readonly subject: string;
  readonly log: ChunkLog;
  readonly epoch: number;
  readonly signal: AbortSignal;
  /** Set if the server is the embedded one, whose memory is ours to bound. */
  readonly pacer: WritePacer | undefined;
  readonly onClose: (reason: FlowError) => void;
}

/**
 * Sends one run's frames as chunks, many at a time, checks that the stream confirms each, and reads them back. The
 * first failure closes the reader, which ends the publishing too.
 */
export async function openSession(connection: Connection, options: SessionOptions): Promise<QueueSession> {
  const { nats } = connection;
  const { stream, subject, log, epoch, signal, pacer } = options;
  const maxPayloadBytes = (nats.info?.max_payload ?? Infinity) - HEADER_ROOM_BYTES;
  const overheadBytes = subject.length + STORED_OVERHEAD_BYTES;
  const splitter = new FrameSplitter({ epoch, totalBytes: await totalBytesOf(log), maxPayloadBytes, overheadBytes });
  const assembler = new RunAssembler(epoch);
  const startSequence = log.last + 1;
  const consumer = await addConsumer(connection, stream, startSequence, subject);
  const window = new SendWindow();
  /** The chunks that are sent and not yet confirmed, oldest first. */
  const unconfirmed: Readonly<{ size: number; inFlight: number; sentAt: number; endsFrame: boolean }>[] = [];
  /** For each frame that is not yet confirmed to its end, what to call then. */
  const releases: (() => void)[] = [];
  let unconfirmedBytes = 0;
  const [paced, slow] = [new Wait(signal), new Wait(signal)];
  let pause: NodeJS.Timeout | undefined;

  const inbox = createInbox();
  const confirmations = nats.subscribe(inbox, {
    callback: (error, reply) => closingOnFailure(() => confirm(error, reply)),
  });
  const watchdog = new Watchdog({
    timeoutSeconds: SILENCE_TIMEOUT_SECONDS,
    isWaiting: () => unconfirmed.length > 0,
    received: () => confirmations.getReceived(),
    onTimeout: () => reader.close(silentServerError()),
  });
  const reader = new ChunkReader(connection, consumer, {
    expectsMore: () => assembler.chunkCount < splitter.chunkCount,
    onClose(reason) {
      watchdog.stop();
      clearTimeout(pause);
      confirmations.unsubscribe();
      splitter.clear();
      releases.length = 0;
      signal.removeEventListener("abort", onAbort);
      options.onClose(reason);
    },
  });
  const onAbort = (): void => reader.close();
  if (signal.aborted) onAbort();
  else signal.addEventListener("abort", onAbort);

  function sendChunks(): void {
    while (!pause && splitter.nextFrameBytes !== undefined && unconfirmedBytes < window.bytes) {
      const now = performance.now();
      const delayMs = pacer?.delayMs(splitter.nextFrameBytes, now) ?? 0;
      if (delayMs > 0) {
        paced.name(PACED);
        pause = setTimeout(resume, delayMs);
        return;
      }
      const chunk = splitter.next(window.bytes >> 1)!;
      const headers = newHeaders();
      headers.set(CHUNK_HEADER, chunk.label);
      nats.publish(subject, chunk.bytes, { reply: inbox, headers });
      const size = chunk.bytes.length + overheadBytes;
      unconfirmedBytes += size;
      unconfirmed.push({ size, inFlight: unconfirmedBytes, sentAt: now, endsFrame: chunk.endsFrame });
      pacer?.sent(size, now);
      watchdog.start();
    }
  }

  function resume(): void {
    pause = undefined;
    paced.end();
    closingOnFailure(sendChunks);
    reader.watchForSilence();
  }

  function confirm(failure: Error | null, reply: Msg): void {
    if (failure) throw failure;
    // An empty reply is the server's "no responders" status.
    if (reply.data.length === 0) throw lostError("queue", "the pipeline's stream is gone, or has no leader");
    const { error } = reply.json<{ error?: { err_code: number; description: string } }>();
    if (error) {
      const refusal = refusedError(error.err_code, error.description);
      throw pacer && refusal.code === "queue.full" ? dataDirFullError() : refusal;
    }
    const sent = unconfirmed.shift();
    if (!sent) return;
    unconfirmedBytes -= sent.size;
    if (sent.endsFrame) releases.shift()?.();
    const tookMs = performance.now() - sent.sentAt;
    window.confirmed(sent.size, sent.inFlight, tookMs);
    sendChunks();
    if (tookMs > SLOW_CONFIRMATION_MS && unconfirmed.length > 0)
      slow.name(slowServer("queue", nats.getServer()), tookMs);
    else slow.end();
  }

  function closingOnFailure(step: () => void): void {
    try {
      step();
    } catch (error) {
      reader.close(toQueueError(error, nats.getServer()));
    }
  }

  return {
    startSequence,
    capacityBytes: log.capacityBytes,
    publish(frame, release) {
      if (reader.isClosed) return;
      splitter.add(frame);
      releases.push(() => release?.(frame));
      closingOnFailure(sendChunks);
      reader.watchForSilence();
    },
    async *frames() {
      try {
        for (;;) {
          const frame = assembler.add(await reader.next());
          if (frame) yield frame;
        }
      } catch (error) {
        reader.close(toFlowError(error));
        throw error;
      }
    },
  };
}
