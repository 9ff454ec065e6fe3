import type { MysqlTable } from "../../../domain/mysql-structure.ts";
import type { Column } from "../../../domain/table.ts";
import { isText, parseType } from "../../../values/type.ts";
import { columnOf, type Layout } from "../destination/layout.ts";
import { ignoresCase, isCitextType } from "./caseless.ts";
import type { Namespace } from "./names.ts";
import type { ColumnFinder } from "./translate.ts";

/** One table, with what its parts need to know of the destination. */
export class TableContext {
  constructor(
    readonly table: MysqlTable,
    /** Null if it is yet to be made. */
    private readonly layout: Layout | null,
    /** The qualified name of the type citext. Null if it cannot be had, or is not wanted. */
    readonly citext: string | null,
    readonly names: Readonly<Record<"relations" | "functions" | "constraints", Namespace>>,
  ) {}

  /** It holds just the source's current rows, or some of them, so the source's rules hold for it. */
  get isMirror(): boolean {
    return this.table.target.mode === "mirror" && !this.table.target.keepsRows;
  }

  /** The destination's column for one of the source's, unless a mapping hides it. */
  readonly shown: ColumnFinder = (name) => {
    const { source, target, hidden } = this.table;
    const { id } = source.columns.find((column) => column.name.toLowerCase() === name.toLowerCase()) ?? {};
    return hidden.some((column) => column.id === id) ? undefined : target.columns.find((column) => column.id === id);
  };

  /** As `shown`, if no mapping transforms it. A transformed column has no native type. */
  readonly unchanged: ColumnFinder = (name) => {
    const column = this.shown(name);
    return column?.native && column;
  };

  /** As `unchanged`, unless the table's owner has given it a type of another kind. */
  readonly asTyped: ColumnFinder = (name) => {
    const column = this.unchanged(name);
    const present = column && this.layout && columnOf(this.layout, column.name);
    if (!column || !present) return column;
    const [ours, theirs] = [parseType(present.type), parseType(column.type)];
    const isAlike = isText(theirs) ? isText(ours) || isCitextType(present.type) : ours.kind === theirs.kind;
    return isAlike ? column : undefined;
  };

  /** The type that the destination's table has for it, or will have. */
  typeOf(column: Column): string {
    return (this.layout && columnOf(this.layout, column.name)?.type) ?? column.type;
  }

  becomesCitext(sourceName: string): boolean {
    const column = this.asTyped(sourceName);
    return this.citext !== null && this.isMirror && column !== undefined && ignoresCase(column);
  }
}
