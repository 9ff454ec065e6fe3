import * as Schema from "effect/Schema";
import { describe, expect, test } from "vitest";
import { readPipelineFile } from "../../../src/config/definition/file.ts";
import { parseDefinition } from "../../../src/config/definition/parse.ts";
import { PipelineSchema } from "../../../src/config/definition/schema.ts";
import { keepSecrets, redactDefinition } from "../../../src/config/definition/secrets.ts";
import { fileOf, refusalOf, SAVED_FORMS } from "../../support/input.ts";

const url = "postgres://app:hunter2@db/shop";
const minimal = { id: "shop", source: { url }, destination: { url: `${url}_copy` } };
const hashed = (table: string, key: string) => ({
  table,
  columns: { email: { transforms: [{ type: "trim" }, { type: "hash", key }] } },
});
const mapped = (mapping: object) => ({ ...minimal, mappings: [{ table: "public.users", ...mapping }] });
const transformed = (transform: object) => mapped({ columns: { a: { transforms: [transform] } } });

test("a valid definition comes back as it was written", () => {
  const definition = {
    ...mapped({
      to: 'crm."My People"',
      mode: "soft-delete",
      where: [
        { column: "country", op: "in", value: ["DE", 1, true] },
        { column: "a", op: "notNull" },
      ],
      columns: { a: { to: "b", transforms: [{ type: "cast", to: "timestamp(3) with time zone" }] }, c: { drop: true } },
    }),
    source: { url, tables: ["public.*"], exclude: ["tmp_*"], maxRetained: "1GB" },
    settings: { maxDeadLetters: 0 },
  };
  expect(parseDefinition(definition)).toEqual(definition);
});

test.each([
  [[], /must be an object, but is a list/],
  [{ ...minimal, id: "../up" }, /^id: /],
  [{ ...minimal, mapings: [] }, /^mapings: .*Did you mean "mappings"/],
  [{ ...minimal, source: {} }, /^source.url: is missing/],
  [{ ...minimal, source: url }, /^source: must be an object/],
  [{ ...minimal, source: { url, [`url:${url}`]: null } }, /not a known field/],
  [{ ...minimal, source: { url: "oracle://u:hunter2@db/x" } }, /"oracle" is not supported.*postgres:\/\//],
  [{ ...minimal, source: { url, tables: ["a.b.c"] } }, /^source.tables\[0\]: /],
  [{ ...minimal, source: { url, tables: [] } }, /at least one/],
  [{ ...minimal, settings: { batchSize: 0 } }, /^settings.batchSize: .*from 1/],
  [mapped({ table: "public.*" }), /one table's name/],
  [mapped({ mode: "soft_delete" }), /Did you mean "soft-delete"/],
  [mapped({ where: [{ column: "a", op: "eq", value: 2 ** 60 }] }), /where\[0\].value: .*in quotes/],
  [transformed({ type: "hsah", key: "hunter2" }), /transforms\[0\].type: .*Did you mean "hash"/],
  [transformed({ type: "hash", key: ["hunter2"] }), /transforms\[0\].key: must be text/],
  [transformed({ type: "cast", to: "int); drop table t" }), /name of a type/],
  [{ ...minimal, mappings: [{ table: "public.users" }, { table: 'PUBLIC."users"' }] }, /^mappings\[1\].table: .*too/],
])("mistake %# is named with its path and no secret", (input, expected) => {
  const refusal = refusalOf(() => parseDefinition(input));
  expect(refusal).toMatch(expected);
  expect(refusal).not.toContain("hunter2");
});

test("the schema yields JSON Schema", () => {
  const { schema } = Schema.toJsonSchemaDocument(PipelineSchema);
  expect(schema).toMatchObject({ required: ["id", "source", "destination"], properties: { id: { type: "string" } } });
});

describe("secrets", () => {
  const stored = parseDefinition({ ...minimal, mappings: [hashed("a.b", "hunter2-b"), hashed("a.c", "hunter2-c")] });
  const shown = redactDefinition(stored);

  test("are hidden, and come back when the mappings are reordered", () => {
    expect(JSON.stringify(shown)).not.toContain("hunter2");
    const kept = keepSecrets({ ...shown, mappings: shown.mappings!.toReversed() }, stored);
    expect(kept).toEqual({ ...stored, mappings: stored.mappings!.toReversed() });
  });

  test("never move to another server or table, and a placeholder is never taken for one", () => {
    const moved = { ...shown, source: { url: "postgres://app:***@other/shop" } };
    expect(refusalOf(() => keepSecrets(moved, stored))).toMatch(/^source.url: .*redacted/);
    const renamed = parseDefinition({ ...shown, mappings: [hashed("a.d", "***")] });
    expect(refusalOf(() => keepSecrets(renamed, stored))).toMatch(/transforms\[1\].key: .*redacted/);
    expect(refusalOf(() => keepSecrets(shown, null))).toMatch(/redacted/);
  });
});

describe("a pipeline file", () => {
  const sample = `id: shop\nsource:\n  url: ${url}\ndestination:\n  url: ${url}_copy\nsettings:\n  batchSize: 50\n`;
  const read = (text: string | Buffer, env = {}) => readPipelineFile(fileOf(text), env);
  const withValue = (value: string) =>
    `${sample}mappings:\n  - table: a.b\n    where: [{ column: c, op: eq, value: ${value} }]\n`;
  const valueOf = (value: string, env = {}) =>
    Reflect.get(read(withValue(value), env)[0]!.mappings![0]!.where![0]!, "value");

  test.each(SAVED_FORMS)("saved %s is read exactly", (_, save) => {
    expect(read(save(sample))).toEqual([{ ...minimal, settings: { batchSize: 50 } }]);
  });

  test("may be JSON, a list, or several documents", () => {
    const both = [minimal, { ...minimal, id: "other" }];
    expect(read(JSON.stringify({ pipelines: both }, null, "\t"))).toEqual(both);
    expect(read(both.map((each) => JSON.stringify(each)).join("\n---\n"))).toEqual(both);
  });

  test("may have // lines if it is JSON", () => {
    const text = `// ours\n${JSON.stringify(minimal, null, 2).replace("\n", "\n  // the name\n")}`;
    expect(readPipelineFile(fileOf(text, "shop.json"), {})).toEqual([minimal]);
  });

  test("has its mistakes named by their own line after // lines", () => {
    const text = `// ours\r\n// and more\r\n{ "id": "shop",\r\n  // the source\r\n  "sorce": {} }`;
    expect(refusalOf(() => readPipelineFile(fileOf(text, "shop.json"), {}))).toMatch(/line 5: sorce/);
  });

  test("keeps every digit of a number", () => {
    expect(["9007199254740993", "1.10", "007", "12"].map((each) => valueOf(each))).toEqual([
      "9007199254740993",
      "1.10",
      "007",
      12,
    ]);
  });

  test.each(["a: b #c", `"'\\`, "x\nid: other", "*y", "}]", "${OTHER}", "$&", "null"])(
    "takes %j from a variable as it is",
    (value) => {
      for (const written of ["${V}", '"${V}"', "'${V}'"]) expect(valueOf(written, { V: value })).toBe(value);
    },
  );

  test("knows defaults and escapes, and needs no variable for a comment", () => {
    expect([valueOf("${V:-none}"), valueOf("$${V}")]).toEqual(["none", "${V}"]);
    expect(read(`# \${UNSET}\n${sample.replace("50", "${SIZE}")}`, { SIZE: "9" })[0]!.settings).toEqual({
      batchSize: 9,
    });
  });

  test.each([
    ["words", "orders", "[%]"],
    ["empty lists", "[]", "[%]"],
    ["merges", "{ snapshot: never }", "{ <<: [%] }"],
    ["long text", "x".repeat(100_000), "[%]"],
  ])("is refused if its aliases multiply %s", (_, first, level) => {
    const levels = Array.from(
      { length: 9 },
      (_, n) => `x-${n + 1}: &a${n + 1} ${level.replace("%", `*a${n},`.repeat(9))}`,
    );
    const text = [`x-0: &a0 ${first}`, ...levels, "pipelines: []"].join("\n");
    expect(refusalOf(() => read(text))).toMatch(/line \d+: its aliases stand for more than 16MB/);
  });

  test("may share an anchor among thousands of mappings, and an alias means the latest anchor of its name", () => {
    const uses = Array.from({ length: 2000 }, (_, n) => `  - { table: a.t${n}, ignore: *kept }\n`).join("");
    const first =
      "  - &first { table: a.first, ignore: &kept [delete] }\n  - { table: a.second, ignore: &kept [truncate] }\n";
    const { mappings } = read(`${sample}mappings:\n${first}  - { <<: *first, table: a.merged }\n${uses}`)[0]!;
    expect(mappings![2]).toEqual({ table: "a.merged", ignore: ["delete"] });
    expect(mappings!.at(-1)).toEqual({ table: "a.t1999", ignore: ["truncate"] });
  });

  test("is not read beyond its limit, even if it never ends", () => {
    expect(refusalOf(() => readPipelineFile("/dev/zero", {}))).toMatch(/larger than 16MB/);
  });

  test.each([
    [withValue("${MISSING}"), /line 10: .*the variable MISSING is not set/],
    [sample.replace("batchSize", "batchsize"), /line 7: settings.batchsize: .*"batchSize"/],
    [`${sample}---\n${sample}`, /line 9: id: "shop" is used twice/],
    [`${sample}id: again`, /line 8: a key is given twice/],
    ["a: &a [*a]", /nested too deeply/],
    [`${sample}state: runing`, /line 8: state: .*"running"/],
    [`\`\`\`yaml\n${sample}\`\`\`\n`, /line 1: begins with a Markdown code fence/],
    ["# nothing", /holds no pipeline/],
  ])("mistake %# is named with its line", (text, expected) => expect(refusalOf(() => read(text))).toMatch(expected));
});
