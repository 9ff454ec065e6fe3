// Reads the JSON of an Avro schema into a tree in which each name is replaced by its definition.

const PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"] as const;
/** A named type may be used many times, so a short schema could stand for a huge tree. */
const MAX_TYPES = 100_000;
const MAX_DEPTH = 100;

/** A field's attribute that holds its column's name, where Avro does not allow that name. */
export const COLUMN_ATTRIBUTE = "syncflow.column";

export type Attributes = Readonly<Record<string, unknown>>;

export interface AvroField {
  readonly name: string;
  readonly type: AvroType;
}

export type AvroType = { readonly attributes: Attributes } & (
  | { readonly kind: (typeof PRIMITIVES)[number] }
  | { readonly kind: "record"; readonly name: string; readonly fields: readonly AvroField[] }
  | { readonly kind: "enum"; readonly symbols: readonly string[] }
  | { readonly kind: "fixed"; readonly size: number }
  | { readonly kind: "array" | "map"; readonly items: AvroType }
  | { readonly kind: "union"; readonly branches: readonly AvroType[] }
);

/** Its message ends a sentence about the schema. */
export class InvalidSchema extends Error {}

/** `referenced` are the schemas that define names which this one uses, each after those that it uses itself. */
export function parseSchema(schema: unknown, referenced: readonly unknown[] = []): AvroType {
  const parser = new SchemaParser();
  for (const each of referenced) parser.parse(each, "", 0);
  return parser.parse(schema, "", 0);
}

/** For a union of one type with null, that type. Otherwise the type itself. */
export function withoutNull(type: AvroType): AvroType {
  const others = type.kind === "union" ? type.branches.filter(({ kind }) => kind !== "null") : [];
  return others.length === 1 ? others[0]! : type;
}

class SchemaParser {
  /** A type is null while its own definition is being read. */
  readonly #named = new Map<string, { readonly type: AvroType; readonly size: number } | null>();
  #size = 0;

  parse(schema: unknown, namespace: string, depth: number): AvroType {
    if (++this.#size > MAX_TYPES || depth > MAX_DEPTH) throw new InvalidSchema("is too large");
    const inner = (part: unknown, space = namespace) => this.parse(part, space, depth + 1);
    if (Array.isArray(schema)) return { kind: "union", branches: schema.map((each) => inner(each)), attributes: {} };
    const attributes = typeof schema === "string" ? { type: schema } : attributesOf(schema);
    const { type: kind, fields, symbols, size } = attributes;
    if (typeof kind !== "string") return inner(kind);
    const primitive = PRIMITIVES.find((each) => each === kind);
    if (primitive) return { kind: primitive, attributes };
    if (kind === "array" || kind === "map")
      return { kind, items: inner(kind === "map" ? attributes.values : attributes.items), attributes };
    if (kind !== "record" && kind !== "enum" && kind !== "fixed") return this.#lookUp(kind, namespace);

    const name = fullName(attributes.name, typeof attributes.namespace === "string" ? attributes.namespace : namespace);
    const sizeBefore = this.#size;
    this.#named.set(name, null);
    let type: AvroType;
    if (kind === "record" && Array.isArray(fields)) {
      const fieldOf = (field: Attributes): AvroField => ({
        name: nameOf(field[COLUMN_ATTRIBUTE] ?? field.name),
        type: inner(field.type, name.slice(0, Math.max(name.lastIndexOf("."), 0))),
      });
      type = { kind, name, fields: fields.map((field) => fieldOf(attributesOf(field))), attributes };
    } else if (kind === "enum" && Array.isArray(symbols)) type = { kind, symbols: symbols.map(nameOf), attributes };
    else if (kind === "fixed" && typeof size === "number") type = { kind, size, attributes };
    else throw notAvro();
    this.#named.set(name, { type, size: this.#size - sizeBefore });
    return type;
  }

  #lookUp(name: string, namespace: string): AvroType {
    const qualified = fullName(name, namespace);
    const known = this.#named.get(this.#named.has(qualified) ? qualified : name);
    if (known === undefined) throw new InvalidSchema("uses a type that it does not define");
    if (known === null) throw new InvalidSchema("has a type that contains itself, which no table does");
    if ((this.#size += known.size) > MAX_TYPES) throw new InvalidSchema("is too large");
    return known.type;
  }
}

function fullName(written: unknown, namespace: string): string {
  const name = nameOf(written);
  return name.includes(".") || !namespace ? name : `${namespace}.${name}`;
}

function nameOf(name: unknown): string {
  if (typeof name !== "string") throw notAvro();
  return name;
}

function attributesOf(value: unknown): Attributes {
  if (typeof value !== "object" || value === null) throw notAvro();
  return value as Attributes;
}

function notAvro(): InvalidSchema {
  return new InvalidSchema("is not a valid Avro schema");
}
