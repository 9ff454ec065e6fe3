import { formerName } from "../../../../domain/former-name.ts";
import { parseTableName, type TableName } from "../../../../domain/table-name.ts";
import type { UserType } from "../../../../domain/table.ts";
import { Connection, type ConnectionOptions } from "../../connection.ts";
import { identifier, literal, qualified } from "../../quote.ts";
import { sameType, typeMissing } from "../description.ts";
import { ensureSchema } from "../own-tables.ts";
import { creation, fieldChanges, labelChanges } from "./type-statements.ts";

interface PresentType extends TableName {
  readonly oid: number;
  readonly kind: UserType["kind"] | "table";
  readonly labels: readonly string[];
  readonly fields: readonly { readonly name: string; readonly type: string }[];
  /** What a domain or a range is built on. */
  readonly base: string | null;
  readonly multirange: TableName | null;
  /** The source's id for it, if this pipeline made it. */
  readonly madeFor: string | null;
  /** Some pipeline made it. */
  readonly isMarked: boolean;
}

const MARK = "Made by SyncFlow";

const PRESENT = `
  select t.oid, nspname as schema, typname as name, format_type(coalesce(rngsubtype, nullif(typbasetype, 0)), nullif(typtypmod, -1)) as base,
    case when typtype = 'e' then 'enum' when typtype = 'd' then 'domain' when typtype = 'r' then 'range'
      when relkind = 'c' then 'composite' when typtype = 'c' then 'table' else 'extension' end as kind,
    to_json(array(select enumlabel from pg_enum where enumtypid = t.oid)) as labels,
    to_json(array(select json_build_object('name', attname, 'type', format_type(atttypid, atttypmod)) from pg_attribute
      where attrelid = typrelid and attnum > 0 and not attisdropped order by attnum)) as fields,
    (select json_build_object('schema', nspname, 'name', typname) from pg_type m join pg_namespace n on n.oid = typnamespace
     where m.oid = rngmultitypid) as multirange,
    substring(obj_description(t.oid, 'pg_type') from '^' || $2 || '(.+)') as "madeFor",
    starts_with(obj_description(t.oid, 'pg_type'), '${MARK}') is true as "isMarked"
  from pg_type t join pg_namespace n on n.oid = typnamespace
  left join pg_class c on c.oid = typrelid left join pg_range on rngtypid = t.oid
  where t.oid = to_regtype($1)`;

// Finds a table of another pipeline that has the type, or an array, domain, range or composite that is built on it.
const USED_BY_OTHERS = `
  with recursive users (oid) as (
    select $1::oid
    union
    select case classid when 'pg_type'::regclass then objid else (select reltype from pg_class where oid = objid) end
    from users join pg_depend on refclassid = 'pg_type'::regclass and refobjid = users.oid
    where classid in ('pg_type'::regclass, 'pg_class'::regclass))
  select from users join pg_class on reltype = users.oid join pg_namespace n on n.oid = relnamespace
  join syncflow.table_claims on schema_name = nspname and table_name = relname and instance <> $2 limit 1`;

/** The comment on a type that this pipeline made, ahead of the source's id. */
export function typeMark(instance: string): string {
  return `${MARK} ${instance} for the source type `;
}

/**
 * Makes the types that a table needs, and follows their changes. Many tables may ask for the same change.
 *
 * Another pipeline's tables may have the same type, for a source of their own. Such a shared type only ever gains
 * labels. For any other change it is left to them as it is, and this pipeline makes one of its own.
 */
export class TypeKeeper {
  /** By OID, those that the open transaction has made or altered, other than by a rename. */
  readonly #uncommitted = new Set<number>();
  /** By OID, the names under which other sessions still know the types that the open transaction has renamed. */
  readonly #committedNames = new Map<number, string>();
  readonly #mark: string;

  constructor(
    private readonly connection: Connection,
    private readonly options: ConnectionOptions,
    private readonly instance: string,
  ) {
    this.#mark = typeMark(instance);
  }

  async define(types: readonly UserType[], previous: readonly UserType[]): Promise<void> {
    for (const type of types) {
      const before = previous.find(({ id }) => id === type.id);
      const replaces = previous.some(({ id, name }) => name === type.name && id !== type.id);
      let present = await this.#read(type.name);
      if (type.kind === "extension") {
        if (!present) throw typeMissing(type);
        continue;
      }
      if (present && (await this.#follow(present, before, type))) continue;
      if (present && !present.isMarked && !replaces) continue;
      if (present) await this.#setAside(present);

      present = before && before.name !== type.name ? await this.#read(before.name) : undefined;
      const isSame = present?.kind === type.kind && (present.madeFor ?? type.id) === type.id;
      const isOurs = present && isSame && !(await this.#isShared(present));
      if (present && isOurs && (await this.#follow(present, before, type))) await this.#rename(present, type);
      else await this.#create(type);
    }
  }

  /** Frees a name for a table, if a type that this pipeline made has it. */
  async makeRoom(table: TableName): Promise<void> {
    const present = await this.#read(qualified(table));
    if (present?.madeFor) await this.#setAside(present);
  }

  committed(): void {
    this.#uncommitted.clear();
    this.#committedNames.clear();
  }

  async #read(name: string): Promise<PresentType | undefined> {
    return (await this.connection.prepared<PresentType>("type", PRESENT, [name, this.#mark]))[0];
  }

  #isShared({ oid }: PresentType): Promise<boolean> {
    return this.connection.findsRows(USED_BY_OTHERS, [oid, this.instance]);
  }

  /** False if the type that is there cannot be made to take the source's values. */
  async #follow(present: PresentType, before: UserType | undefined, type: UserType): Promise<boolean> {
    // A table's row type changes with the table.
    if (present.kind === "table") return true;
    if (present.kind !== type.kind) return false;
    const name = qualified(present);
    if (type.kind === "domain" && !sameType(present.base!, type.base)) return false;
    if (type.kind === "range" && !sameType(present.base!, type.subtype)) return false;
    if (type.kind === "composite" && !hasFields(present, type)) {
      if (before?.kind !== "composite" || fieldNames(before) !== fieldNames(present)) return false;
      if (await this.#isShared(present)) return false;
      await this.#run(present, fieldChanges(name, before.fields, type.fields));
      if (!hasFields((await this.#read(name))!, type)) return false;
    }
    if (type.kind === "enum") {
      const lacksLabel = type.labels.some(({ label }) => !present.labels.includes(label));
      const renames = lacksLabel && before?.kind === "enum" && !(await this.#isShared(present));
      const changesTo = (known: string): string[] => labelChanges(known, present.labels, renames ? before : null, type);
      const statements = changesTo(name);
      // A label cannot be used by the transaction that adds it, so another connection commits it first. That is safe for
      // a renamed label too, since the table's rows are then copied again.
      if (statements.length === 0 || this.#uncommitted.has(present.oid)) await this.#run(present, statements);
      else
        await Connection.use(this.options, (other) =>
          other.runAll(changesTo(this.#committedNames.get(present.oid) ?? name)),
        );
    }
    if (present.madeFor !== null && present.madeFor !== type.id) await this.#run(present, [this.#marking(name, type)]);
    return true;
  }

  async #create(type: UserType): Promise<void> {
    await ensureSchema(this.connection, type.schema);
    await this.connection.runAll([creation(type), this.#marking(type.name, type)]);
    this.#uncommitted.add((await this.#read(type.name))!.oid);
  }

  #marking(name: string, { id }: UserType): string {
    return `comment on type ${name} is ${literal(this.#mark + id)}`;
  }

  async #rename(present: PresentType, type: UserType): Promise<void> {
    await ensureSchema(this.connection, type.schema);
    if (!this.#committedNames.has(present.oid)) this.#committedNames.set(present.oid, qualified(present));
    await this.connection.runAll([
      ...moving(present, parseTableName(type.name)!),
      ...(type.kind === "range" ? moving(present.multirange!, parseTableName(type.multirange)!) : []),
    ]);
  }

  async #setAside(present: PresentType): Promise<void> {
    const setAside = (old: TableName): string[] => moving(old, { ...old, name: formerName(old.name, present.oid) });
    await this.#run(present, [...setAside(present), ...(present.multirange ? setAside(present.multirange) : [])]);
  }

  async #run({ oid }: PresentType, statements: readonly string[]): Promise<void> {
    if (statements.length === 0) return;
    this.#uncommitted.add(oid);
    await this.connection.runAll(statements);
  }
}

function moving(from: TableName, to: TableName): string[] {
  const renamed = qualified({ schema: from.schema, name: to.name });
  return [
    ...(from.name === to.name ? [] : [`alter type ${qualified(from)} rename to ${identifier(to.name)}`]),
    ...(from.schema === to.schema ? [] : [`alter type ${renamed} set schema ${identifier(to.schema)}`]),
  ];
}

function hasFields(present: PresentType, { fields }: UserType & { kind: "composite" }): boolean {
  return (
    present.fields.length === fields.length &&
    present.fields.every(({ name, type }, place) => name === fields[place]!.name && sameType(type, fields[place]!.type))
  );
}

function fieldNames({ fields }: Pick<PresentType, "fields">): string {
  return fields.map(({ name }) => name).join();
}
