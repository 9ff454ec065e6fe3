// A server that is put back from a snapshot keeps its identifier, its timeline and its slots. If the snapshot has the
// machine's memory too, it even keeps its start time. Once it has written past the checkpoint, only the contents of
// its WAL show that they are not what the pipeline read.

import { FlowError } from "../../../../domain/errors.ts";
import { joinPoint, type LogPoint } from "../../../../domain/position.ts";
import { RESYNC } from "../../../common/sql/source.ts";
import { COPY_DATA, ERROR, HEADER_BYTES } from "../../wire.ts";
import { type LastCommit, parseLsn } from "../offset.ts";
import { toUnixMicroseconds } from "./feedback.ts";
import { BEGIN, KEEPALIVE, uint32At, WAL_DATA, WAL_HEADER_BYTES } from "./pgoutput.ts";
import { type ReaderParts, SlotReader } from "./slot-reader.ts";

export interface Stretch {
  /** The slot's position, which is below `end`. */
  readonly confirmed: LogPoint;
  readonly last: LastCommit;
  /** The checkpoint's point. */
  readonly end: LogPoint;
}

/**
 * Reads the WAL again from the last commit that was read up to the checkpoint, and fails unless it holds that commit
 * and no other. What lies before the slot's position needs no proof, since the slot was restored along with it.
 */
export async function requireSameLog(parts: ReaderParts, { confirmed, last, end }: Stretch): Promise<void> {
  const lastPoint = parseLsn(last.lsn);
  let awaitsLast = last.committedAt !== null && confirmed <= lastPoint;
  // Position 0 acknowledges nothing, so that a second attempt finds the slot as this one did.
  const reader = new SlotReader({ ...parts, decoding: { ...parts.decoding, streams: false } }, 0n);
  try {
    await reader.startSender(confirmed > lastPoint ? confirmed : lastPoint);
    for await (const { point, committedAt } of positions(reader)) {
      if (point >= end) break;
      if (committedAt === null) continue;
      if (!awaitsLast || point !== lastPoint || committedAt !== last.committedAt) throw rewound();
      awaitsLast = false;
    }
    if (awaitsLast) throw rewound();
  } finally {
    reader.feedback.stop();
  }
}

/** The point and time of each transaction, and the point of each keepalive. */
async function* positions(reader: SlotReader): AsyncGenerator<{ point: LogPoint; committedAt: number | null }> {
  const { wire } = reader;
  const pointAt = (at: number): LogPoint => joinPoint(uint32At(wire.bytes, at), uint32At(wire.bytes, at + 4));
  for (; ; await reader.fill(false)) {
    for (let end: number; (end = wire.messageEnd()) > 0; wire.start = end) {
      const { bytes, start } = wire;
      if (bytes[start] === ERROR) throw wire.error(end);
      const kind = bytes[start] === COPY_DATA ? bytes[start + HEADER_BYTES] : undefined;
      const body = start + WAL_HEADER_BYTES + 1;
      if (kind === KEEPALIVE) {
        yield { point: pointAt(start + HEADER_BYTES + 1), committedAt: null };
      } else if (kind === WAL_DATA && bytes[body - 1] === BEGIN) {
        const committedAt = toUnixMicroseconds(bytes.readInt32BE(body + 8), uint32At(bytes, body + 12));
        yield { point: pointAt(body), committedAt };
      }
    }
  }
}

function rewound(): FlowError {
  const message =
    "the source's WAL is not the one that the pipeline read: the server was restored to an earlier point.";
  return new FlowError("source.rewound", message, RESYNC);
}
