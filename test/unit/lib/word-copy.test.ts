import fc from "fast-check";
import { expect, test } from "vitest";
import { RunCopier, viewOf } from "../../../src/lib/word-copy.ts";

test("a run is copied as a native copy would, whatever its length and place", () => {
  const copier = new RunCopier();
  const bytes = fc.uint8Array({ maxLength: 700, size: "max" });
  fc.assert(
    fc.property(bytes, fc.nat(9), fc.nat(9), (content, from, out) => {
      const source = Buffer.concat([Buffer.alloc(from, 1), content, Buffer.alloc(5, 2)]);
      const [target, wanted] = [Buffer.alloc(720), Buffer.alloc(720)];
      copier.copy(source, from, from + content.length, target, viewOf(target), out);
      wanted.set(content, out);
      expect(target.equals(wanted)).toBe(true);
    }),
  );
});
