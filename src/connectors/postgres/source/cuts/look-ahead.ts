// Generated values are computed for many changes at once: for those that have arrived and are not decoded yet.

import { COPY_DATA, HEADER_BYTES, type Wire } from "../../wire.ts";
import type { Bindings } from "../wal/bindings.ts";
import type { GeneratedValues } from "../wal/generated-values.ts";
import {
  BEGIN,
  COMMIT,
  DELETE,
  INSERT,
  type TupleDecoder,
  uint32At,
  UPDATE,
  WAL_DATA,
  WAL_HEADER_BYTES,
} from "../wal/pgoutput.ts";

const MAX_CHANGES = 2000;
/** Rounds arrive as a binary COPY: the first byte and length of its header, and the bytes before a row's value. */
const [SIGNATURE_START, FILE_HEADER_BYTES, ROW_HEADER_BYTES] = [0x50, 19, 6];

/** One of pgoutput's messages. Its body lies from `at` to `end`. */
export interface Message {
  readonly type: number;
  readonly bytes: Buffer;
  readonly at: number;
  readonly end: number;
}

/** Where pgoutput's message begins in the row of a round that starts at `start`. */
export function startInRound(bytes: Buffer, start: number): number {
  const row = start + HEADER_BYTES;
  return row + ROW_HEADER_BYTES + (bytes[row] === SIGNATURE_START ? FILE_HEADER_BYTES : 0);
}

/** The messages that the wire holds, from the current one on. */
export function* messagesIn(wire: Wire, inRound: boolean): Generator<Message> {
  const { bytes } = wire;
  for (let start = wire.start, end: number; (end = wire.messageEnd(start)) > 0; start = end) {
    if (bytes[start] !== COPY_DATA || (!inRound && bytes[start + HEADER_BYTES] !== WAL_DATA)) continue;
    const at = inRound ? startInRound(bytes, start) : start + WAL_HEADER_BYTES;
    if (at < end) yield { type: bytes[at]!, bytes, at: at + 1, end };
  }
}

export class LookAhead {
  readonly #computed = new Set<GeneratedValues>();

  constructor(
    private readonly bindings: Pick<Bindings, "byOid">,
    private readonly decoder: TupleDecoder,
  ) {}

  /** `messages` begins with the change that waits for its values. */
  async compute(messages: Iterable<Message>): Promise<void> {
    for (const generated of this.#computed) generated.forget();
    this.#computed.clear();
    let changes = 0;
    for (const { type, bytes, at, end } of messages) {
      if (type === BEGIN || type === COMMIT) continue;
      // After any other message, the changes may have another layout.
      if ((type !== INSERT && type !== UPDATE && type !== DELETE) || changes++ === MAX_CHANGES) break;
      const binding = this.bindings.byOid.get(uint32At(bytes, at));
      if (!binding?.generated) continue;
      this.decoder.decode(type, bytes, at + 4, end, binding);
      binding.generated.fill(this.decoder);
      this.#computed.add(binding.generated);
    }
    for (const generated of this.#computed) await generated.compute();
  }
}
