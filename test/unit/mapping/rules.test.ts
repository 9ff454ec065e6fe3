import { expect, test } from "vitest";
import { parseDefinition } from "../../../src/config/definition/parse.ts";
import { keepSecrets, redactDefinition } from "../../../src/config/definition/secrets.ts";
import { LearnedTable } from "../../../src/connectors/common/formats/debezium/decode/learned-table.ts";
import { decodeValue, encodeValue } from "../../../src/domain/row.ts";
import { type Shape, shapeNamed } from "../../../src/domain/table.ts";
import { openCursor, sealCursor } from "../../../src/flow/capture/cursor-seal.ts";
import { newlyHidden } from "../../../src/flow/tables/hidden-columns.ts";
import { Planner } from "../../../src/flow/tables/planner.ts";
import { withPossibleRenames } from "../../../src/flow/tables/ruled-names.ts";

const CAPABILITIES = { takes: "sets", atomicWrites: true, transactionalDdl: true, unloggedColumns: "compute" } as const;
const ENDS = { id: "p", source: { url: "postgres://a/b" }, destination: { url: "postgres://c/d" } };
const mask = (...columns: string[]) => ({ columns, transforms: [{ type: "mask" }] });
const hash = (column: string, key: string) => ({ columns: [column], transforms: [{ type: "hash", key }] });

const planner = (rules: object[], mapping?: object) =>
  new Planner({ ...ENDS, rules, mappings: mapping ? [{ table: "s.t", ...mapping }] : [] }, CAPABILITIES);
const table = (...columns: (string | object)[]): Shape => ({
  ...shapeNamed({ schema: "s", name: "t" }),
  key: [0],
  columns: ["id", ...columns].map((each, place) => ({
    id: place + 1,
    type: "text",
    ...(typeof each === "string" ? { name: each } : each),
  })),
});
/** What arrives of a row that has `value` in each column but its key. */
function sent(from: Planner, shape: Shape, value = "Ab", names?: object) {
  const plan = from.plan(shape, [], names);
  const fields = shape.columns.map(() => encodeValue(value));
  const row = plan.rows?.project(fields) ?? fields;
  return Object.fromEntries(plan.shape.columns.map(({ name }, place) => [name, decodeValue(row[place])]).slice(1));
}

test("the first rule applies, unless the mapping treats the column itself", () => {
  const rules = [{ columns: ["email_ok"], transforms: [] }, mask("*EMAIL*"), { columns: ["email*"], drop: true }];
  const columns = { email1: { to: "mail" }, email2: { transforms: [{ type: "lowercase" }] } };
  const shape = table("email_ok", "email1", "email2", "Work_Email");
  expect(sent(planner(rules, { columns }), shape)).toEqual({
    email_ok: "Ab",
    email1: "**",
    email2: "ab",
    Work_Email: "**",
  });
  expect(sent(planner(rules, { unlisted: "drop", columns: { id: {}, email1: {} } }), shape)).toEqual({ email1: "**" });
});

test("a generated column is dropped unless it is named", () => {
  const generated = [
    { name: "a", computedFrom: [2] },
    { name: "b", computedFrom: [3] },
    { name: "c", computedFrom: [2] },
  ];
  const shape = table("email", ...generated);
  const trimAll = { columns: ["a*", "b*", "c"], transforms: [{ type: "trim" }] };
  expect(sent(planner([mask("email"), trimAll]), shape)).toEqual({ email: "**", c: "Ab" });
  expect(sent(planner([mask("email", "a*")]), shape)).toEqual({ email: "**", a: "**" });
  expect(sent(planner([trimAll], { columns: { email: { drop: true } } }), shape)).toEqual({});
});

test("a value that a rule's transform does not fit becomes NULL", () => {
  const rules = [{ columns: ["a", "b", "c"], transforms: [{ type: "constant", value: "gone" }] }];
  const shape = table("a", { name: "b", type: "boolean" }, { name: "c", type: "inet" });
  expect(sent(planner(rules), shape, "t")).toEqual({ a: "gone", b: null, c: null });
});

test("a rule is refused on a key, and where a concat would show the value", () => {
  expect(() => planner([mask("id")]).plan(table())).toThrow('rules[0] for the key column "id"');
  const columns = { a: { transforms: [{ type: "concat", columns: ["b"] }] } };
  expect(() => planner([{ columns: ["b"], drop: true }], { columns }).plan(table("a", "b"))).toThrow("rules[0] drops");
});

test("a cursor still opens after a rule has met a new column", () => {
  const from = planner([hash("id", "one"), hash("a", "two")]);
  expect(openCursor(from.plan(table("a")), sealCursor(from.plan(table()), "7"))).toBe("7");
});

test("a column that may be a hidden one under a new name is hidden", () => {
  const from = planner([mask("email")]);
  const [known, guessed] = [table("email"), table({ name: "contact", id: 9 })];
  const names = withPossibleRenames(from.plan(known).ruling.names, known, guessed);
  expect(sent(from, guessed, "Ab", names)).toEqual({ contact: "**" });

  const { shape, state } = LearnedTable.empty(known, "");
  const learned = new LearnedTable(shape, state, null, () => {});
  for (const columns of [["email"], ["contact"], ["contact", "city"]])
    learned.fit({ origin: null, after: new Map(["id", ...columns].map((name) => [name, "x"])) });
  expect(sent(from, learned.shape)).toEqual({ email: "**", contact: "**", city: "Ab" });
});

test.for([
  [
    { type: "mask", keys: ["*mail"] },
    '[{"a": {"EMail": ["ab", 1]}, "n": 1.0e400}]',
    '[{"a":{"EMail":["**","*"]},"n":1.0e400}]',
  ],
  [{ type: "mask", keys: ["a"] }, '{"\\u0061": {"b": 1}, "c": {"a": null}}', '{"a":"*******","c":{"a":null}}'],
  [{ type: "remove", keys: ["$.a.b"] }, '{"a": [{"b": 1, "c": {"b": 2}}], "b": 3}', '{"a":[{"c":{"b":2}}],"b":3}'],
  [{ type: "constant", value: 0, keys: ["a"] }, '{"s": "{\\"a\\": 5}"}', '{"s":"{\\"a\\":0}"}'],
  [{ type: "remove", keys: ["a"] }, '{"b": {"a": 1}, "b": 2}', '{"b":2}'],
  [{ type: "remove", keys: ["a"] }, '{ "b" : 2 }', '{ "b" : 2 }'],
  [{ type: "remove", keys: ["a"] }, '{"a": 1', null],
  [{ type: "remove", keys: ["a"] }, "5551234", null],
])("%j makes of %s: %s", ([transform, value, expected]) => {
  const from = planner([{ columns: ["doc*"], transforms: [transform] }]);
  expect(sent(from, table("doc", { name: "doc_id", type: "integer" }), value)).toEqual({
    doc: expected,
    doc_id: value,
  });
});

test("another key in a document counts as newly hidden", () => {
  const hidden = (...keys: string[]) =>
    planner([{ columns: ["a"], transforms: [{ type: "mask", keys }] }]).plan(table("a")).hidden;
  expect(newlyHidden(hidden("x"), hidden("x", "y"))).toEqual([2]);
  expect(newlyHidden(hidden("x", "y"), hidden("X"))).toEqual([]);
});

test("a rule's hash key is redacted, and kept when the rules are reordered", () => {
  const stored = parseDefinition({ ...ENDS, rules: [hash("a", "one"), hash("b", "two")] });
  const shown = redactDefinition(stored);
  expect(JSON.stringify(shown)).not.toMatch(/one|two/);
  expect(keepSecrets({ ...shown, rules: shown.rules.toReversed() }, stored).rules).toEqual(stored.rules.toReversed());
});

test.for([
  {},
  { drop: false },
  { drop: true, transforms: [] },
  { transforms: [{ type: "remove", keys: ["$.a[*].b"] }] },
])("a rule with %j is refused", (rule) =>
  expect(() => parseDefinition({ ...ENDS, rules: [{ columns: ["a"], ...rule }] })).toThrow("rules[0]"),
);

/** A planner that knows these foreign keys, each as `child.column>parent.column`. Only `s.t` is captured. */
function following(from: Planner, shape: Shape, ...keys: string[]): Planner {
  const references = keys.map((key) => {
    const [child, parent] = key.split(">").map((side) => ({ schema: "s", name: side[0], column: side.slice(2) }));
    return { child, parent };
  });
  from.followForeignKeys(references, [{ shape, names: undefined }]);
  return from;
}

test("a rule follows foreign keys, also through other tables and round a circle, unless the child is named", () => {
  const shape = table("buyer", "boss", "by_rule", "by_mapping", "open_buyer", "other");
  const rules = [{ columns: ["by_rule", "open_*"], transforms: [] }, mask("email")];
  const children = ["by_rule", "by_mapping", "open_buyer"].map((name) => `t.${name}>u.email`);
  const keys = ["t.boss>t.buyer", "t.buyer>m.who", "m.who>u.email", "u.email>m.who", "t.other>t.by_rule", ...children];
  const from = following(planner(rules, { columns: { by_mapping: { transforms: [] } } }), shape, ...keys);
  const shown = { by_rule: "Ab", by_mapping: "Ab", other: "Ab" };
  expect(sent(from, shape)).toEqual({ buyer: "**", boss: "**", open_buyer: "**", ...shown });
});

test("a child stays hidden once its foreign key is dropped, and shows once its parent does", () => {
  const [shape, rules] = [table("email", "boss"), [mask("email")]];
  const { names } = following(planner(rules), shape, "t.boss>t.email").ruling(shape, undefined);
  expect(sent(planner(rules), shape, "Ab", names).boss).toBe("**");
  const opened = planner(rules, { columns: { email: { transforms: [] } } });
  expect(sent(following(opened, shape, "t.boss>t.email"), shape, "Ab", names).boss).toBe("Ab");
});

test("a child in the key is refused unless its parent is hashed", () => {
  expect(() => following(planner([mask("email")]), table(), "t.id>u.email").plan(table())).toThrow(
    "which references s.u.email",
  );
});
