export type ReferenceAction = "cascade" | "set null" | null;

/** A foreign key whose actions the source's log leaves out. Columns are given by their ids. */
export interface Reference {
  readonly tableId: string;
  readonly columns: readonly { readonly id: number; readonly ignoresCase: boolean; readonly ignoresPadding: boolean }[];
  /** Null where it is not captured. */
  readonly parent: { readonly tableId: string; readonly columns: readonly number[] } | null;
  readonly onDelete: ReferenceAction;
  readonly onUpdate: ReferenceAction;
  /** Its action may reach other rows or values than can be worked out from this. */
  readonly inexact?: true;
  /** It is set off through a table that is not followed, so nothing can be worked out. These come last in a list. */
  readonly unreachable?: true;
}

/** A row meets it if its column has one of the values; with `loose`, also but for case and trailing spaces. */
export interface ValueFilter {
  readonly place: number;
  readonly loose: boolean;
  readonly values: readonly string[];
}
