import { expect, test } from "vitest";
import { Narrowing } from "../../../../src/flow/delivery/narrowing.ts";

function triesFor(length: number, isBad: (place: number) => boolean): number {
  const narrowing = new Narrowing();
  let tries = 0;
  for (let at = 0; at < length; tries++) {
    const count = Math.min(narrowing.next, length - at);
    const fails = Array.from({ length: count }, (_, place) => at + place).some(isBad);
    if (!fails) narrowing.written(count);
    else if (count === 1) narrowing.rejected();
    else narrowing.failed(count);
    if (!fails || count === 1) at += count;
  }
  return tries;
}

test.each([
  ["one bad row", (place) => place === 3133, 20],
  ["only the first", (place) => place === 0, 32],
  ["every row", () => true, 10_020],
  ["every other row", (place) => place % 2 === 0, 10_020],
  ["every hundredth row", (place) => place % 100 === 0, 240],
  ["a stretch of rows", (place) => place >= 5000 && place < 5100, 150],
])("finding %s among 10,000 takes few tries", (_, isBad, most) => {
  expect(triesFor(10_000, isBad)).toBeLessThanOrEqual(most);
});
