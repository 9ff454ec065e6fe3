import type { Finding } from "../../domain/errors.ts";
import { formatTableName, type TableName } from "../../domain/table-name.ts";

export function cascadeUnseen(name: TableName): Finding {
  const table = formatTableName(name);
  return {
    level: "warning",
    table,
    code: "pipeline.cascade-unseen",
    message: `a foreign key may have changed rows of ${table}. The log leaves that out, so no records were sent for them.`,
    fix: "Have the consumer act on the parent's record, or have the application change the children itself.",
  };
}

export function historyGap(name: TableName): Finding {
  const table = formatTableName(name);
  return {
    level: "warning",
    table,
    code: "pipeline.history-gap",
    message: `some changes to ${table} could not be read from the log, so its history has a new snapshot in their place.`,
    fix: "None is needed. Make schema changes one at a time, while the pipeline runs, to avoid this.",
  };
}

export function cannotCopy(name: TableName): Finding {
  const table = formatTableName(name);
  return {
    level: "warning",
    table,
    code: "pipeline.cannot-copy",
    message: `the source has no ${table} to copy again, so the rows written so far stay as they are.`,
    fix: "Have the table published again at its origin, with a resync or a new snapshot.",
  };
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
