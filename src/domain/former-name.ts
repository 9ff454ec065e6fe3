/** The new name of a table, column or type that must make way for another, such as `orders_former_16401`. It fits in 63 bytes. */
export function formerName(name: string, distinction: number | string): string {
  const stem = Array.from(name);
  while (Buffer.byteLength(stem.join("")) > 38) stem.pop();
  return `${stem.join("")}_former_${String(distinction).slice(-16)}`;
}

/** For a column: the first former name that its table does not have yet. */
export function freeFormerName(name: string, isTaken: (name: string) => unknown): string {
  let number = 1;
  while (isTaken(formerName(name, number))) number++;
  return formerName(name, number);
}

export function isFormer(name: string): boolean {
  return /_former_\d/.test(name);
}
