import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Kinds of file that are short to read and slow to run, the slowest first. */
const SLOW = [/\/integration\/.*cases\.test\.ts$/, /\/test\/(e2e|contract)\//];

function rank({ moduleId }: TestSpecification) {
  const place = SLOW.findIndex((kind) => kind.test(moduleId));
  return place < 0 ? SLOW.length : place;
}

/** Without an earlier run's times, Vitest starts the largest files first, and cores would idle while these end. */
export class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    return (await super.sort(files)).toSorted((one, other) => rank(one) - rank(other));
  }
}
