/** A row of about 130 bytes, with the types that most tables have. */
export const PARCELS = `
  id bigint primary key, depot integer not null, weight numeric(8, 3), stage text not null,
  tracking uuid not null, address text, insured boolean not null, scanned_at timestamptz not null`;

/** `first` and `last` are SQL expressions. */
export function insertParcels(first: string | number, last: string | number): string {
  return `
    insert into parcels
    select id, id % 400, id % 30000 / 1000.0, 'accepted', md5(id::text)::uuid,
      (id % 900) || ' Harbour Road, unit ' || (id % 77), id % 9 = 0, now()
    from generate_series(${first}, ${last}) id`;
}
