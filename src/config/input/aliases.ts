import { type Alias, type Document, isAlias, isScalar, type Node, visit } from "yaml";

/** What a value counts for beside its text, so that empty lists cannot multiply for free. */
const BYTES_PER_VALUE = 16;
/** An alias can make a node its own child. No valid input is this deep. */
const MAX_DEPTH = 100;

export type AliasFault = "no-anchor" | "too-deep" | "too-large";

/**
 * Replaces the aliases of one file's documents with what they stand for. The parser would search the whole document for
 * each alias, and its own limit overlooks empty lists and merges.
 */
export class Aliases {
  constructor(
    /** How much the aliases may still add to the file. */
    private spareBytes: number,
    private readonly refuse: (fault: AliasFault, offset: number | undefined) => Error,
  ) {}

  writeOut(document: Document): void {
    const anchors = new Map<string, Node>();
    const targets = new Map<Alias, Node>();
    let writtenBytes = 0;
    visit(document, {
      Node: (_, node) => {
        if (isAlias(node)) {
          const target = anchors.get(node.source);
          if (!target) throw this.refuse("no-anchor", node.range?.[0]);
          targets.set(node, target);
        } else if (node.anchor) anchors.set(node.anchor, node);
        writtenBytes += sizeOf(node);
      },
    });
    if (targets.size === 0) return;

    this.spareBytes += writtenBytes;
    let offset: number | undefined;
    visit(document, {
      Node: (_, node, path) => {
        if (isAlias(node)) offset = node.range?.[0];
        if (path.length > MAX_DEPTH) throw this.refuse("too-deep", offset);
        if ((this.spareBytes -= sizeOf(node)) < 0) throw this.refuse("too-large", offset);
        // The visit goes on into the replacement, so each use of an anchor is counted in full.
        return isAlias(node) ? targets.get(node) : undefined;
      },
    });
  }
}

function sizeOf(node: Node): number {
  return BYTES_PER_VALUE + (isScalar(node) ? (node.source?.length ?? 0) : 0);
}
