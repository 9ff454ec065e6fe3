/** A column that a mapping hides. One that it leaves out stays listed after the source has dropped it. */
export interface HiddenColumn {
  readonly id: number;
  readonly name: string;
  /** How many of a value's last characters still show. Null if the column is left out. */
  readonly shows: number | null;
  /** For a document of which only some keys are hidden: each pattern, and what shows of its values. -1 is nothing. */
  readonly keys?: readonly (readonly [pattern: string, shows: number])[];
}
