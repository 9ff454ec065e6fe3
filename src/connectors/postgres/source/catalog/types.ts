import type { UserType } from "../../../../domain/table.ts";
import type { Connection } from "../../connection.ts";
import type { CatalogState } from "./catalog-state.ts";
import { FIRST_USER_OID } from "./relations.ts";

interface TypeRow {
  readonly oid: number;
  /** The types that it is built from. */
  readonly components: readonly number[];
  /** Null for an array or a multirange, which Postgres creates along with the type that it holds. */
  readonly type: UserType | null;
  /** The `xmin` of each of an enum's labels, by the label's OID. It changes when the label is renamed. */
  readonly labels: Readonly<Record<string, string>> | null;
  /** See `CatalogState.laterLabels`. */
  readonly laterLabels: Readonly<Record<string, boolean>> | null;
  /** The type that a domain is built on, else 0. */
  readonly base: number;
}

const [TEXT, VARCHAR, TIMESTAMP, TIMESTAMPTZ] = [25, 1043, 1114, 1184];
/** Postgres converts between timestamps without a rewrite only in UTC, which is how the destination converts them. */
const PRINTS_LIKE: Readonly<Record<number, number>> = { [VARCHAR]: TEXT, [TIMESTAMPTZ]: TIMESTAMP };

const TYPES = `
  select t.oid, t.typbasetype as base,
    to_json(array_remove(array[t.typelem, t.typbasetype, r.rngsubtype, (select rngtypid from pg_range where rngmultitypid = t.oid)]::bigint[]
      || array(select atttypid::bigint from pg_attribute where attrelid = t.typrelid and attnum > 0 and not attisdropped), null)) as components,
    (select json_object_agg(oid, xmin::text order by oid) from pg_enum where enumtypid = t.oid) as labels,
    (select json_object_agg(l.oid, l.cmin::text = '0' order by l.oid) from pg_enum l
     where enumtypid = t.oid and not (l.xmin = t.xmin and l.cmin = t.cmin)) as "laterLabels",
    jsonb_strip_nulls(jsonb_build_object('id', t.oid::text, 'name', format_type(t.oid, null), 'schema', n.nspname) || case
      when t.typtype = 'm' or t.typsubscript = 'array_subscript_handler'::regproc then null
      when e.extname is not null or t.typtype = 'b' then jsonb_build_object('kind', 'extension', 'extension', coalesce(e.extname, ''))
      when t.typtype = 'd' then jsonb_build_object('kind', 'domain', 'base', format_type(t.typbasetype, t.typtypmod))
      when t.typtype = 'r' then jsonb_build_object('kind', 'range', 'subtype', format_type(r.rngsubtype, null), 'multirange', format_type(r.rngmultitypid, null),
        'collation', case when r.rngcollation between 101 and 9999 then r.rngcollation::regcollation::text end)
      when t.typtype = 'e' then jsonb_build_object('kind', 'enum', 'labels', (
        select coalesce(jsonb_agg(jsonb_build_object('id', oid::text, 'label', enumlabel) order by enumsortorder), '[]')
        from pg_enum where enumtypid = t.oid))
      when t.typtype = 'c' then jsonb_build_object('kind', 'composite', 'table', case when c.relkind <> 'c' then c.oid::text end, 'fields', (
        select coalesce(jsonb_agg(jsonb_build_object('id', attnum, 'name', attname, 'type', format_type(atttypid, atttypmod)) order by attnum), '[]')
        from pg_attribute where attrelid = t.typrelid and attnum > 0 and not attisdropped))
    end) as type
  from pg_type t join pg_namespace n on n.oid = t.typnamespace
  left join pg_class c on c.oid = t.typrelid
  left join pg_range r on r.rngtypid = t.oid
  left join pg_depend d on d.classid = 'pg_type'::regclass and d.objid = t.oid and d.deptype = 'e'
  left join pg_extension e on e.oid = d.refobjid
  where t.oid = any ($1::oid[])`;

/** The user-defined types among a set of types, and among all the types that those are built from. */
export class TypeCatalog {
  readonly #rows = new Map<number, TypeRow>();

  static async read(connection: Connection, oids: Iterable<number>): Promise<TypeCatalog> {
    const catalog = new TypeCatalog();
    const asked = new Set<number>();
    for (let wanted = [...oids]; ;) {
      wanted = [...new Set(wanted)].filter((oid) => oid >= FIRST_USER_OID && !asked.has(oid));
      if (wanted.length === 0) return catalog;
      for (const oid of wanted) asked.add(oid);
      // The numbers are inlined because a replication connection takes no parameters.
      const rows = await connection.query<TypeRow>(TYPES.replace("$1", `'{${wanted.join()}}'`));
      for (const row of rows) catalog.#rows.set(row.oid, row);
      wanted = rows.flatMap(({ components }) => components);
    }
  }

  labelsOf(types: readonly UserType[]): Pick<CatalogState, "labels" | "laterLabels"> {
    const rows = types.map(({ id }) => this.#rows.get(Number(id))!);
    return {
      labels: Object.fromEntries(rows.flatMap(({ labels }) => Object.entries(labels ?? {}))),
      laterLabels: Object.fromEntries(rows.flatMap(({ laterLabels }) => Object.entries(laterLabels ?? {}))),
    };
  }

  /** See `CatalogState.printing`. */
  printingOf(oid: number): number {
    const base = this.#rows.get(oid)?.base;
    return base ? this.printingOf(base) : (PRINTS_LIKE[oid] ?? oid);
  }

  /** Lists each type after the ones that it is built from. */
  usedBy(oids: readonly number[]): UserType[] {
    const seen = new Set<number>();
    const types: UserType[] = [];
    const visit = (oid: number): void => {
      const row = this.#rows.get(oid);
      if (!row || seen.has(oid)) return;
      seen.add(oid);
      row.components.forEach(visit);
      if (row.type) types.push(row.type);
    };
    oids.forEach(visit);
    return types;
  }
}
