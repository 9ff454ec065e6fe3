import * as Schema from "effect/Schema";
import type { Condition, Mapping, Rule, Transform } from "../../domain/pipeline.ts";
import { Flag, list, rule, text, wholeNumber } from "../../lib/fields.ts";
import { Identifier, MOST_TABLES, QualifiedTable, TablePattern } from "../../protocol/names.ts";

const optional = Schema.optionalKey;
const Text = text(65_536, 0);
const Count = wholeNumber(0, 1_000_000_000);

const ExactNumber = Schema.Finite.check(
  rule((value) => Math.abs(value) <= Number.MAX_SAFE_INTEGER, "a number that JSON holds exactly", "Put it in quotes."),
);
const Scalar = Schema.Union([Text, ExactNumber, Schema.Boolean]);

// Each operator is its own member of the union, so that a mistake is reported for the operator that was written.
const ConditionSchema: Schema.Codec<Condition, unknown> = Schema.Union([
  ...(["eq", "ne", "lt", "lte", "gt", "gte", "contains", "startsWith", "endsWith"] as const).map((op) =>
    Schema.Struct({ column: Identifier, op: Schema.Literal(op), value: Scalar }),
  ),
  ...(["in", "notIn"] as const).map((op) =>
    Schema.Struct({ column: Identifier, op: Schema.Literal(op), value: list(Scalar, 100_000, 1) }),
  ),
  ...(["isNull", "notNull"] as const).map((op) => Schema.Struct({ column: Identifier, op: Schema.Literal(op) })),
]);

// The name is pasted into SQL, where it cannot be a bound parameter, so its form is checked strictly.
const TypeName = text(256).check(
  Schema.isPattern(/^[A-Za-z_][\w.]*(?: [A-Za-z]+)*(?: ?\(\d+(?:, ?-?\d+)?\))?(?: [A-Za-z]+)*(?:\[\])*$/, {
    expected: "the name of a type",
    fix: "Write it as text, bigint or numeric(12,2).",
  }),
);

const JsonKeys = list(
  text(1024).check(
    rule(
      (key) => !key.startsWith("$.") || /^\$(?:\.[^.[\]]+)+$/.test(key),
      "a key's pattern, or a path of keys",
      "Write a path as $.orders.card. It passes through arrays by itself, so leave out [*].",
    ),
  ),
  1000,
  1,
);

const TransformSchema: Schema.Codec<Transform, unknown> = Schema.Union([
  ...(["trim", "lowercase", "uppercase"] as const).map((type) => Schema.Struct({ type: Schema.Literal(type) })),
  Schema.Struct({ type: Schema.Literal("replace"), search: text(65_536), with: Text }),
  Schema.Struct({ type: Schema.Literal("substring"), start: Count, length: optional(Count) }),
  Schema.Struct({ type: Schema.Literal("default"), value: Scalar }),
  Schema.Struct({ type: Schema.Literal("nullIf"), value: Scalar }),
  Schema.Struct({ type: Schema.Literal("constant"), value: Schema.NullOr(Scalar), keys: optional(JsonKeys) }),
  Schema.Struct({ type: Schema.Literal("concat"), columns: list(Identifier, 4096, 1), separator: optional(Text) }),
  Schema.Struct({ type: Schema.Literal("cast"), to: TypeName, format: optional(text(100)) }),
  Schema.Struct({ type: Schema.Literal("mask"), keepLast: optional(Count), keys: optional(JsonKeys) }),
  Schema.Struct({ type: Schema.Literal("hash"), key: text(65_536), keys: optional(JsonKeys) }),
  Schema.Struct({ type: Schema.Literal("remove"), keys: JsonKeys }),
]);

const ColumnSchema = Schema.Struct({
  to: optional(Identifier),
  drop: optional(Flag),
  transforms: optional(list(TransformSchema, 100)),
});

const NameOrNone = optional(Schema.NullOr(Identifier));

const OutboxSchema = Schema.Struct({
  id: optional(Identifier),
  route: NameOrNone,
  key: NameOrNone,
  type: NameOrNone,
  payload: optional(Identifier),
});

export const MappingSchema: Schema.Codec<Mapping, unknown> = Schema.Struct({
  table: QualifiedTable,
  to: optional(QualifiedTable),
  mode: optional(Schema.Literals(["mirror", "soft-delete", "append", "outbox"])),
  outbox: optional(OutboxSchema),
  ignore: optional(list(Schema.Literals(["delete", "truncate"]), 100)),
  unlisted: optional(Schema.Literals(["copy", "drop", "fail"])),
  where: optional(list(ConditionSchema, 1000)),
  columns: optional(
    Schema.Record(Schema.String, ColumnSchema).check(
      Schema.isMaxProperties(4096, { expected: "at most 4096 columns", fix: "Name only those that change." }),
    ),
  ),
});

export const RuleSchema: Schema.Codec<Rule, unknown> = Schema.Struct({
  tables: optional(list(TablePattern, MOST_TABLES, 1)),
  columns: list(text(256), 4096, 1),
  drop: optional(Flag),
  transforms: optional(list(TransformSchema, 100)),
});
