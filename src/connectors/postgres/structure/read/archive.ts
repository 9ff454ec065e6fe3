import { FlowError } from "../../../../domain/errors.ts";

/** One object in the table of contents of an archive that pg_dump wrote. */
export interface ArchiveEntry {
  readonly id: number;
  /** The OIDs of the catalog that lists the object, and of its row there. Zero where pg_dump has none. */
  readonly catalog: number;
  readonly oid: number;
  /** In pg_dump's words, such as `TABLE` or `FK CONSTRAINT`. */
  readonly kind: string;
  readonly schema: string;
  /** For what belongs to a table, the table's name may come first. */
  readonly tag: string;
  /** pg_restore would make it after the rows. */
  readonly afterRows: boolean;
  readonly create: string;
  readonly drop: string;
  readonly tablespace: string;
  readonly accessMethod: string;
  readonly owner: string;
  readonly dependencies: readonly number[];
}

const SECTION = { none: 1, afterRows: 4 };
const [OLDEST_FORMAT, NEWEST_FORMAT] = [14, 16];
const DATE_FIELDS = 7;

/**
 * Reads the table of contents of an archive in the custom format. pg_restore prints statements only as one script, in
 * which a function's body can look like the start of another object, and it does not print their dependencies.
 */
export function readArchive(bytes: Buffer): ArchiveEntry[] {
  const [major, format = 0, , intBytes = 0, offsetBytes = 0] = bytes.subarray(5, 10);
  if (bytes.toString("latin1", 0, 5) !== "PGDMP" || major !== 1 || format < OLDEST_FORMAT || format > NEWEST_FORMAT) {
    const message = `pg_dump wrote an archive of the format ${major}.${format}, which SyncFlow cannot read.`;
    const fix = "Upgrade SyncFlow, or set SYNCFLOW_PG_DUMP_BIN to the folder of a pg_dump from 14 to 18.";
    throw new FlowError("control.program-missing", message, fix);
  }
  let at = 11;
  const integer = (): number => {
    const value = bytes.readUIntLE(at + 1, intBytes) * (bytes[at] ? -1 : 1);
    at += 1 + intBytes;
    return value;
  };
  const nullable = (): string | null => {
    const length = integer();
    return length < 0 ? null : bytes.toString("utf8", at, (at += length));
  };
  const text = (): string => nullable() ?? "";

  // The rest of the header: the compression, the date, the database's name and two versions.
  if (format >= 15) at++;
  else integer();
  Array.from({ length: DATE_FIELDS }, integer);
  Array.from({ length: 3 }, text);

  let afterRows = false;
  return Array.from({ length: integer() }, (): ArchiveEntry => {
    const [id] = [integer(), integer()];
    const [catalog, oid, tag, kind, section] = [Number(text()), Number(text()), text(), text(), integer()];
    const [create, drop, , schema, tablespace, accessMethod] = [text(), text(), text(), text(), text(), text()];
    if (format >= 16) integer();
    const [owner] = [text(), text()];
    const dependencies: number[] = [];
    for (let next = nullable(); next !== null; next = nullable()) dependencies.push(Number(next));
    at += 1 + offsetBytes;
    // A comment has no section of its own, and follows its object.
    if (section !== SECTION.none) afterRows = section === SECTION.afterRows;
    return {
      id,
      catalog,
      oid,
      kind,
      schema,
      tag,
      afterRows,
      create,
      drop,
      tablespace,
      accessMethod,
      owner,
      dependencies,
    };
  });
}
