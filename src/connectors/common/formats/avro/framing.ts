// Confluent's framing: a zero byte, the schema's id in four bytes, and then the value.

export const FRAME_BYTES = 5;

/** Undefined if the bytes are not framed. */
export function schemaIdOf(bytes: Buffer | null): number | undefined {
  return bytes && bytes.length >= FRAME_BYTES && bytes[0] === 0 ? bytes.readUInt32BE(1) : undefined;
}

export function framed(id: number, value: Buffer): Buffer {
  const bytes = Buffer.allocUnsafe(FRAME_BYTES + value.length);
  bytes[0] = 0;
  bytes.writeUInt32BE(id, 1);
  value.copy(bytes, FRAME_BYTES);
  return bytes;
}
