/** The items in their order, at most `size` to a list. */
export function* chunksOf<Item>(items: readonly Item[], size: number): Generator<Item[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

/** The items in their order, in lists that weigh at most `limit`. An item that weighs more has a list of its own. */
export function* chunksByWeight<Item>(
  items: Iterable<Item>,
  limit: number,
  weigh: (item: Item) => number,
): Generator<Item[]> {
  let chunk: Item[] = [];
  let total = 0;
  for (const item of items) {
    const weight = weigh(item);
    if (chunk.length > 0 && total + weight > limit) {
      yield chunk;
      [chunk, total] = [[], 0];
    }
    chunk.push(item);
    total += weight;
  }
  if (chunk.length > 0) yield chunk;
}
