import { Header } from "../common/formats/debezium/vocabulary.ts";
import { encodeHeaders, type Headers } from "./batch-builder.ts";

export const [ID_HEADER, POSITION_HEADER] = [Buffer.from(Header.id), Buffer.from(Header.position)];

interface Template {
  readonly bytes: Buffer;
  readonly idAt: number;
  readonly positionAt: number;
}

/** The headers of one table's records that come as bytes. They are encoded once, since only two values differ. */
export class DirectHeaders {
  /** By the lengths of the two. */
  readonly #templates = new Map<number, Template>();

  constructor(private readonly ofTable: Headers) {}

  /** Valid until the next call. */
  of(id: Buffer, position: Buffer): Buffer {
    const lengths = (id.length << 16) | position.length;
    let template = this.#templates.get(lengths);
    if (!template) this.#templates.set(lengths, (template = this.#encode(id, position)));
    const { bytes, idAt, positionAt } = template;
    bytes.set(id, idAt);
    bytes.set(position, positionAt);
    return bytes;
  }

  #encode(id: Buffer, position: Buffer): Template {
    const { bytes, valueEnds } = encodeHeaders([[ID_HEADER, id], [POSITION_HEADER, position], ...this.ofTable]);
    return { bytes, idAt: valueEnds[0]! - id.length, positionAt: valueEnds[1]! - position.length };
  }
}
