import { toUnixMicroseconds } from "./feedback.ts";
import { uint32At, undecodable } from "./pgoutput.ts";

/** A transaction's commit record: where it begins and ends, each as two 32-bit halves, and its time. */
export interface Commit {
  readonly xid: number;
  readonly start: readonly [number, number];
  readonly end: readonly [number, number];
  readonly at: number;
}

/** `at` is just past the message's type byte. */
export function readStreamCommit(bytes: Buffer, at: number, end: number): Commit {
  if (end - at !== 29) throw undecodable("a malformed Stream Commit message");
  const halves = (from: number) => [uint32At(bytes, from), uint32At(bytes, from + 4)] as const;
  return {
    xid: uint32At(bytes, at),
    start: halves(at + 5),
    end: halves(at + 13),
    at: timeAt(bytes, at + 21),
  };
}

export function timeAt(bytes: Buffer, at: number): number {
  return toUnixMicroseconds(bytes.readInt32BE(at), uint32At(bytes, at + 4));
}
