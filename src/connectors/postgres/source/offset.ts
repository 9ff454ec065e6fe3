import { joinPoint, type LogPoint, splitPoint } from "../../../domain/position.ts";
import { readable } from "../../../domain/stored-format.ts";

/** Where the stream continues, with what is needed to prove that it is still the same WAL. Stored as JSON. */
export interface Offset {
  readonly version: 1;
  readonly identity: string;
  readonly timeline: number;
  readonly slot: string;
  readonly lsn: string;
  /** The publications' OIDs. A publication that was dropped and recreated cannot decode the WAL from before that. */
  readonly publications: string;
  /** Release 0.1.0 did not store it. */
  readonly last?: LastCommit;
  /** The stream had asked for logical messages, which adds to the transactions that `last` speaks of. */
  readonly messages?: true | undefined;
}

/** The last transaction that the stream had. No other lies between it and the offset. */
export interface LastCommit {
  readonly lsn: string;
  /** Microseconds since 1970. Null if there was no transaction yet, and `lsn` is where the stream began. */
  readonly committedAt: number | null;
}

export function parseOffset(text: string): Offset {
  return readable(JSON.parse(text) as Offset, "source", "the stored offset");
}

export function parseLsn(lsn: string): LogPoint {
  const [high = "", low = ""] = lsn.split("/");
  return joinPoint(Number.parseInt(high, 16), Number.parseInt(low, 16));
}

export function formatLsn(point: LogPoint): string {
  return splitPoint(point)
    .map((half) => half.toString(16).toUpperCase())
    .join("/");
}
