import { type Finding, finding } from "../../domain/errors.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";

export function cascadeUnseen(table: TableName): Finding {
  return finding(
    "warning",
    "pipeline.cascade-unseen",
    table,
    `a foreign key may have changed rows of ${formatTableName(table)} that SyncFlow could not find, so no records were sent for them.`,
    "If its readers keep a copy of the table, have them empty it, and resync it. Capture the tables between it and the parent whole, with their foreign keys unmapped.",
  );
}

export function childrenUnknown(table: TableName): Finding {
  return {
    ...cascadeUnseen(table),
    fix: "Ask once for a resync of this table, so that SyncFlow knows its older rows. If its readers keep a copy, have them empty it first.",
  };
}

export function historyGap(table: TableName): Finding {
  return finding(
    "warning",
    "pipeline.history-gap",
    table,
    `some changes to ${formatTableName(table)} could not be read from the log, such as the removal of a whole partition, so they were not passed on.`,
    "If its readers keep a copy of the table, have them empty it, and resync it. The warning ends at the next start.",
  );
}

export function oldValuesKept(table: TableName): Finding {
  return finding(
    "warning",
    "pipeline.old-values-kept",
    table,
    `the mapping of ${formatTableName(table)} was edited before the first start after an upgrade, so its older rows were not cleared.`,
    "If the edit masks or hashes a column that was shown before, clear that column's old values in the destination.",
  );
}

export function cannotCopy(table: TableName): Finding {
  return finding(
    "warning",
    "pipeline.cannot-copy",
    table,
    `the source has no ${formatTableName(table)} to copy again, so the rows written so far stay as they are.`,
    "Have the table published again at its origin, with a resync or a new snapshot.",
  );
}

export function copyRepeats(table: TableName): Finding {
  return finding(
    "warning",
    "pipeline.copy-repeats",
    table,
    `${formatTableName(table)} is being copied again and again, because each copy is overtaken by something that the log does not show, such as a rewrite, a truncate or a dropped partition.`,
    "Pause that job for the length of one copy, or let the copy go faster. Until then its rows may be missing or stale.",
  );
}

export function streamHeld(table: TableName, throttled: boolean): Finding {
  return finding(
    "warning",
    "pipeline.stream-held",
    table,
    `all changes wait for the copy of ${formatTableName(table)}, which has no key and so is read in one piece${throttled ? ", at source.copyRate" : ""}.`,
    `Wait for it${throttled ? ", or raise source.copyRate" : ""}. With a primary key, the table is copied in parts beside the stream.`,
  );
}

export function mappingUnmet(table: string): Finding {
  return {
    level: "warning",
    table,
    code: "pipeline.mapping-unmet",
    message: `a mapping names ${table}, of which the source has given no change yet.`,
    fix: "Check its spelling: a table that no mapping names is written as it is.",
  };
}

export function mappedTableDropped(table: TableName): Finding {
  return finding(
    "warning",
    "pipeline.mapping-unmet",
    table,
    `the mapped table ${formatTableName(table)} was dropped at the source. Its rows stay in the destination.`,
    "Remove its mapping, unless the table will be made again.",
  );
}
