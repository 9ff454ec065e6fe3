import * as Option from "effect/Option";
import * as Schema from "effect/Schema";
import type { TableName } from "../../../../../domain/table-name.ts";
import type { UserType } from "../../../../../domain/table.ts";
import { BUILT_IN_TYPE, USER_TYPE, USER_TYPE_NAME } from "../../../../../values/type-names.ts";
import { parseType, userTypeOf } from "../../../../../values/type.ts";
import type { Declared } from "./by-schema.ts";
import { readerOfType } from "./by-type.ts";
import { Malformed } from "./malformed.ts";

/** What the headers of SyncFlow's own records say of their table. */
export interface OwnLayout {
  /** Only flat records name it here. */
  readonly table: TableName | null;
  readonly columns: Declared;
  readonly key: readonly string[];
  readonly types: readonly UserType[];
}

// A type's text goes into a destination's DDL as it is, and anyone who may write to the topic can put one in a header.
const Name = Schema.String.check(Schema.isPattern(USER_TYPE_NAME));
const Type = Schema.String.check(Schema.makeFilter((type) => BUILT_IN_TYPE.test(type) || USER_TYPE.test(type)));
const named = { id: Schema.String, name: Name, schema: Schema.String };
const Label = Schema.Struct({ id: Schema.String, label: Schema.String });
const Field = Schema.Struct({ id: Schema.Number, name: Schema.String, type: Type });

const Types = Schema.Array(
  Schema.Union([
    Schema.Struct({ ...named, kind: Schema.Literal("enum"), labels: Schema.Array(Label) }),
    Schema.Struct({ ...named, kind: Schema.Literal("domain"), base: Type }),
    Schema.Struct({ ...named, kind: Schema.Literal("composite"), fields: Schema.Array(Field) }),
    Schema.Struct({ ...named, kind: Schema.Literal("range"), subtype: Type, multirange: Name }),
    Schema.Struct({ ...named, kind: Schema.Literal("extension"), extension: Schema.String }),
  ]),
);
const Table = Schema.NullOr(Schema.Tuple([Schema.String, Schema.String]));
const Columns = Schema.Array(Schema.Tuple([Schema.String, Schema.String, Schema.Boolean]));

/**
 * Reads the headers `syncflow.columns`, `.types` and `.table`. A type that is neither built in nor defined becomes text.
 */
export function layoutOfHeaders(columnsText: string, typesText = "[]", tableText = "null"): OwnLayout {
  const columns = Schema.decodeUnknownOption(Schema.fromJsonString(Columns))(columnsText);
  const types = Schema.decodeUnknownOption(Schema.fromJsonString(Types))(typesText);
  const table = Schema.decodeUnknownOption(Schema.fromJsonString(Table))(tableText);
  if (Option.isNone(table) || Option.isNone(columns) || Option.isNone(types))
    throw new Malformed("its syncflow headers are damaged");
  const readings = columns.value.map(([name, text]) => {
    const written = parseType(text, types.value);
    const isKnown = BUILT_IN_TYPE.test(text) || (USER_TYPE.test(text) && userTypeOf(written) !== undefined);
    const type = isKnown ? written : parseType("text");
    return [name, { type: type.text, read: readerOfType(type, "source") }] as const;
  });
  const key = columns.value.filter(([, , isKey]) => isKey).map(([name]) => name);
  const name = table.value && { schema: table.value[0], name: table.value[1] };
  return { table: name, columns: new Map(readings), key, types: types.value };
}
