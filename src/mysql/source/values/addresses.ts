/** MariaDB's UUID, INET4 and INET6 from their bytes, as Postgres prints them. The binlog drops trailing zero bytes. */
export function formatAddress(family: "uuid" | "inet4" | "inet6", stored: Buffer): string {
  const bytes = Buffer.concat([stored], family === "inet4" ? 4 : 16);
  if (family === "inet4") return bytes.join(".");
  if (family === "uuid") return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");

  const words = Array.from({ length: 8 }, (_, index) => bytes.readUInt16BE(2 * index).toString(16));
  let gap = { start: 0, length: 0 };
  for (let start = 0; start < 8; start++) {
    let length = 0;
    while (words[start + length] === "0") length++;
    if (length > gap.length) gap = { start, length };
  }
  if (gap.length < 2) return words.join(":");
  if (gap.start === 0 && (gap.length === 6 || (gap.length === 5 && words[5] === "ffff")))
    return `::${gap.length === 5 ? "ffff:" : ""}${bytes.subarray(12).join(".")}`;
  return `${words.slice(0, gap.start).join(":")}::${words.slice(gap.start + gap.length).join(":")}`;
}
