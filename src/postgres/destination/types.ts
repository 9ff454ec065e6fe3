import type { Column, UserType } from "../../domain/table.ts";
import { Connection, type ConnectionOptions } from "../connection.ts";
import { identifier, literal } from "../quote.ts";
import { typeMissing } from "./fitness.ts";
import { createSchema } from "./own-tables.ts";

interface PresentType {
  readonly labels: readonly string[];
  readonly fields: readonly string[];
  /** The open transaction has made or altered it. */
  readonly uncommitted: boolean;
}

/** Makes the types that a table needs, and follows their changes. Many tables may ask for the same change. */
export class TypeKeeper {
  readonly #altered = new Set<string>();

  constructor(
    private readonly connection: Connection,
    private readonly options: ConnectionOptions,
  ) {}

  async define(types: readonly UserType[], previous: readonly UserType[]): Promise<void> {
    for (const type of types) {
      const before = previous.find(({ id }) => id === type.id);
      let present = await this.#read(type.name);
      if (!present && type.kind === "extension") throw typeMissing(type);
      if (!present && before && before.name !== type.name && (await this.#read(before.name))) {
        await this.#rename(before, type);
        present = await this.#read(type.name);
      }
      if (!present) await this.#run(type, `${await createSchema(this.connection, type.schema)}; ${creation(type)}`);
      else if (type.kind === "enum") await this.#alterEnum(type, before?.kind === "enum" ? before : null, present);
      else if (type.kind === "composite" && before?.kind === "composite")
        await this.#alterComposite(type, before.fields, present);
    }
  }

  committed(): void {
    this.#altered.clear();
  }

  async #read(name: string): Promise<PresentType | undefined> {
    const [present] = await this.connection.query<PresentType>(
      `select to_json(array(select enumlabel from pg_enum where enumtypid = t.oid)) as labels,
              to_json(array(select attname from pg_attribute where attrelid = typrelid and attnum > 0 and not attisdropped)) as fields
       from pg_type t where oid = to_regtype($1)`,
      [name],
    );
    return present && { ...present, uncommitted: this.#altered.has(name) };
  }

  async #run({ name }: UserType, statements: string): Promise<void> {
    this.#altered.add(name);
    await this.connection.script(statements);
  }

  async #rename(before: UserType, type: UserType): Promise<void> {
    const { bare } = await this.connection.one<{ bare: string }>("select (parse_ident($1))[2] as bare", [type.name]);
    const renamed = `${identifier(before.schema)}.${identifier(bare)}`;
    if (!(await this.#read(renamed))) await this.#run(type, `alter type ${before.name} rename to ${identifier(bare)}`);
    if (before.schema === type.schema) return;
    await this.#run(
      type,
      `${await createSchema(this.connection, type.schema)}; alter type ${renamed} set schema ${identifier(type.schema)}`,
    );
  }

  async #alterEnum(
    type: UserType & { kind: "enum" },
    before: (UserType & { kind: "enum" }) | null,
    present: PresentType,
  ): Promise<void> {
    const labels = new Set(present.labels);
    const alter = `alter type ${type.name}`;
    const renames: string[] = [];
    for (const { id, label } of type.labels) {
      const old = before?.labels.find((other) => other.id === id)?.label;
      if (old === undefined || labels.has(label) || !labels.delete(old)) continue;
      renames.push(`${alter} rename value ${literal(old)} to ${literal(label)}`);
      labels.add(label);
    }
    const additions = type.labels.flatMap(({ label }, place) => {
      const next = type.labels.slice(place).find((other) => labels.has(other.label));
      return labels.has(label)
        ? []
        : [`${alter} add value if not exists ${literal(label)}${next ? ` before ${literal(next.label)}` : ""}`];
    });
    const statements = [...renames, ...additions].join("; ");
    if (statements === "") return;
    // A label cannot be used by the transaction that adds it. The rows of a renamed one are copied again anyway.
    if (present.uncommitted) await this.#run(type, statements);
    else await Connection.use(this.options, (beside) => beside.script(statements));
  }

  async #alterComposite(
    type: UserType & { kind: "composite" },
    before: readonly Column[],
    { fields }: PresentType,
  ): Promise<void> {
    const present = new Set(fields);
    const alter = `alter type ${type.name}`;
    const statements: string[] = [];
    for (const old of before) {
      const name = type.fields.find(({ id }) => id === old.id)?.name;
      if (name === old.name || (name !== undefined && present.has(name)) || !present.delete(old.name)) continue;
      statements.push(
        name
          ? `${alter} rename attribute ${identifier(old.name)} to ${identifier(name)}`
          : `${alter} drop attribute ${identifier(old.name)}`,
      );
      if (name) present.add(name);
    }
    for (const field of type.fields)
      if (!present.has(field.name)) statements.push(`${alter} add attribute ${identifier(field.name)} ${field.type}`);
    if (statements.length > 0) await this.#run(type, statements.join("; "));
  }
}

// Without a domain's constraints: the source enforces them, and may hold rows from before they were added.
function creation(type: UserType): string {
  switch (type.kind) {
    case "enum":
      return `create type ${type.name} as enum (${type.labels.map(({ label }) => literal(label)).join(", ")})`;
    case "domain":
      return `create domain ${type.name} as ${type.base}`;
    case "composite":
      return `create type ${type.name} as (${type.fields.map((field) => `${identifier(field.name)} ${field.type}`).join(", ")})`;
    case "range":
      return `create type ${type.name} as range (subtype = ${type.subtype}, multirange_type_name = ${type.multirange})`;
    case "extension":
      throw typeMissing(type);
  }
}
