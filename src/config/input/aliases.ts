import { type Alias, type Document, isAlias, isCollection, isPair, isScalar, type Node, visit } from "yaml";

/** What a value counts for beside its text, so that empty lists cannot multiply for free. */
const BYTES_PER_VALUE = 16;
/** No valid input is this deep. */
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
    const sizes = new Map<Node, number>();
    const sizeOf = (node: unknown): number => {
      if (isAlias(node)) return sizes.get(targets.get(node)!)!;
      if (isPair(node)) return sizeOf(node.key) + sizeOf(node.value);
      if (isCollection(node)) return node.items.reduce<number>((sum, item) => sum + sizeOf(item), BYTES_PER_VALUE);
      return BYTES_PER_VALUE + (isScalar(node) ? (node.source?.length ?? 0) : 0);
    };
    visit(document, {
      Node: (_, node, path) => {
        if (node.anchor) anchors.set(node.anchor, node);
        if (!isAlias(node)) return;
        const target = anchors.get(node.source);
        if (!target || path.includes(target)) throw this.refuse(target ? "too-deep" : "no-anchor", node.range?.[0]);
        targets.set(node, target);
        if (!sizes.has(target)) sizes.set(target, sizeOf(target));
        this.spareBytes -= sizeOf(node);
        if (this.spareBytes < 0) throw this.refuse("too-large", node.range?.[0]);
      },
    });
    if (targets.size === 0) return;
    visit(document, {
      Alias: (_, node, path) => {
        if (path.length > MAX_DEPTH) throw this.refuse("too-deep", node.range?.[0]);
        return targets.get(node);
      },
    });
  }
}
