import { describe, expect, test } from "vitest";
import { combine } from "../../../src/dashboard/definition/draft/combine.ts";
import { asText, BLANK, differs, withText } from "../../../src/dashboard/definition/draft/draft.ts";
import { fateOf, hidingOf, mappingOf, withColumnHiding } from "../../../src/dashboard/definition/draft/hiding.ts";
import { followEnds, isShown, withJob } from "../../../src/dashboard/definition/draft/jobs.ts";
import { issuesAt, issuesOf, rowEffects } from "../../../src/dashboard/definition/draft/outcome.ts";
import { valueAt, withValue } from "../../../src/dashboard/definition/draft/paths.ts";
import { selectionOf, withChosen, withLaterTables } from "../../../src/dashboard/definition/draft/selection.ts";
import { HEADER_LINES, NAME_LINES, overMark } from "../../../src/dashboard/definition/draft/typing.ts";

const base = { id: "a", source: { url: "postgres://u:***@h/a" }, destination: { url: "postgres://u:***@h/b" } };
const from = (source: object, more = {}) => ({ ...base, source: { ...base.source, ...source }, ...more });
const listingOf = (names: string[], more = {}) => ({
  kind: "tables",
  schema: null,
  items: names.map((name) => ({ name, columns: [] })),
  ...more,
});
const mask = { transforms: [{ type: "mask" }] };

test("a field is set and removed with no change to any other, whatever its name", () => {
  const rich = from({ slot: "s" }, { settings: { batchSize: 7 }, audit: {} });
  const named = withValue(rich, ["destination", "schema"], "x");
  expect(named).toEqual({ ...rich, destination: { ...rich.destination, schema: "x" } });
  expect(withValue(named, ["destination", "schema"], undefined)).toStrictEqual(rich);
  expect(withValue(base, ["audit", "repair"], undefined)).toBe(base);
  expect(valueAt({}, ["constructor"])).toBeUndefined();
  expect(JSON.stringify(withValue({}, ["__proto__", "drop"], true))).toBe('{"__proto__":{"drop":true}}');
});

test.each([
  ["{", /not valid JSON/],
  ["[]", /must be an object/],
  [JSON.stringify({ ...base, source: undefined }), /^source must be an object/],
  [JSON.stringify(from({ tables: "a" })), /^source.tables must be a list/],
  [JSON.stringify({ ...base, mappings: [{ table: "a.b", columns: { c: null } }] }), /^mappings\[0\].columns.c must/],
  [JSON.stringify({ ...base, rules: [{ drop: true }] }), /^rules\[0\].columns must/],
])("the text %s is unreadable, and counts as a change", (text, reason) => {
  const draft = withText(asText({ definition: base }), text);
  expect(draft).toMatchObject({ text, definition: base, unreadable: expect.stringMatching(reason) });
  expect(differs(draft, base)).toBe(true);
  expect(differs(withText(draft, JSON.stringify(base)), base)).toBe(false);
});

test("typed text is read as it is meant", () => {
  expect(NAME_LINES.read(' a.b \n\npublic."x\ny"\n')).toEqual(["a.b", 'public."x\ny"']);
  expect(NAME_LINES.read("\n")).toBeUndefined();
  expect(HEADER_LINES.read("A: x:y\nB: ***\nA: z")).toEqual({ A: "x:y, z", B: "***" });
  expect(["***k", "*k**", "**", "*pasted"].map((typed) => overMark("***", typed))).toEqual(["k", "k", "", "*pasted"]);
  expect(overMark("a*", "a**")).toBe("a**");
});

describe("jobs", () => {
  test("each has its defaults, and takes the others' fields away", () => {
    const report = withJob(BLANK, undefined, "report");
    expect(report).toMatchObject({ destination: { structure: "indexes" }, audit: { every: "24h" } });
    const migrate = withJob(withValue(report, ["destination", "schema"], "s"), "report", "migrate");
    expect(migrate).toStrictEqual({ ...BLANK, destination: { url: "", structure: "full" } });
    expect(withJob(migrate, "migrate", "feed")).toStrictEqual(BLANK);
  });

  test("a default follows the URLs, and a choice of the user's stays, in view", () => {
    const report = withJob(base, undefined, "report");
    const moved = (definition, url) =>
      followEnds(definition, withValue(definition, ["destination", "url"], url), "report");
    const house = moved(report, "clickhouse://h/b");
    expect(house.destination).toStrictEqual({ url: "clickhouse://h/b" });
    expect(isShown("destination.structure", house, "report")).toBe(false);
    expect(moved(house, base.destination.url)).toEqual(report);
    const fromMysql = withValue(report, ["source", "url"], "mysql://h/a");
    const merged = withValue(fromMysql, ["destination", "merge"], { column: "tenant", value: "eu" });
    expect(followEnds(fromMysql, merged, "report").destination.structure).toBeUndefined();
    const chosen = moved(withValue(report, ["destination", "structure"], "full"), "clickhouse://h/b");
    expect(isShown("destination.structure", chosen, "report")).toBe(true);
  });
});

describe("ticks", () => {
  const names = ["public.a", "public.b", 'public."s*"', "public.sx", "public.tmp_1"];
  const listing = listingOf(names);
  const ticked = (source, list = listing) =>
    list.items.map(({ name }) => name).filter(selectionOf(source, list).isChosen);
  const sources = [
    {},
    { tables: ["PUBLIC.A", "s*"] },
    { tables: ["public.*"], exclude: ['"public".b'] },
    { tables: ["a", "public.a"], exclude: ["tmp_*"] },
  ];

  test.each(sources)("a tick changes that table alone, under %j", (choice) => {
    const definition = from(choice);
    const before = ticked(definition.source);
    for (const name of names) {
      const on = !before.includes(name);
      const isBarred = selectionOf(definition.source, listing).barredBy(name) !== undefined;
      const { source } = withChosen({ definition }, listing, [name], on).definition;
      expect(ticked(source)).toEqual(names.filter((each) => (each === name && !isBarred ? on : before.includes(each))));
    }
  });

  test.each(sources)("including later tables or not keeps the ticks, under %j", (choice) => {
    for (const later of [true, false]) {
      const source = withLaterTables(from(choice).source, listing, later);
      expect(ticked(source)).toEqual(ticked(from(choice).source));
      expect(selectionOf(source, listing).isChosen("public.soon")).toBe(later);
    }
  });

  test("unticking the last table does not choose all", () => {
    const { definition } = withChosen({ definition: from({ tables: ["public.a"] }) }, listing, names, false);
    expect(definition.source.tables).toEqual([]);
  });

  test("a table that is ticked again has its mapping back", () => {
    const definition = { ...base, mappings: [{ table: "Public.A", columns: { card: mask } }] };
    const without = withChosen({ definition }, listing, ["public.a"], false);
    expect(without.definition).toStrictEqual(from({ exclude: ["public.a"] }));
    expect(withChosen(without, listing, ["public.a"], true).definition).toStrictEqual(definition);
  });

  test("in MySQL, a pattern without a database stays in the URL's", () => {
    const list = listingOf(["shop.a", "other.a", "other.b"], { schema: "shop" });
    const { source } = from({ tables: ["a", "other.b"] });
    expect(ticked(source, list)).toEqual(["shop.a", "other.b"]);
    expect(ticked(withLaterTables(source, list, true), list)).toEqual(["shop.a", "other.b"]);
  });

  test("unticking a topic spells out only the pattern that matched it", () => {
    const list = listingOf(["s.a", "s.b", "t.a"], { kind: "topics" });
    const { definition } = withChosen({ definition: from({ topics: ["s.*", "t.*"] }) }, list, ["s.a"], false);
    expect(definition.source.topics).toEqual(["s.b", "t.*"]);
  });
});

describe("hiding a column", () => {
  const hide = (definition, hiding, column = "c", stored?) =>
    withColumnHiding(definition, { table: "public.t", column, hiding }, stored);
  const withMapping = (mapping, more = {}) => ({ ...base, mappings: [{ table: "public.t", ...mapping }], ...more });
  const rules = [{ columns: ["C*"], drop: true }];

  test.each([
    base,
    { ...base, rules },
    withMapping({ unlisted: "drop" }),
    withMapping({ unlisted: "fail" }, { rules }),
    withMapping({ columns: { c: { to: "d", transforms: [{ type: "trim" }, { type: "constant", value: "" }] } } }),
  ])("gives what was clicked, from any state: %j", (start) => {
    for (const first of ["copy", "mask", "hash", "drop"])
      for (const second of ["copy", "mask", "hash", "drop"]) {
        const edited = hide(hide(start, first), second);
        expect(hidingOf(fateOf(edited, "public.t", mappingOf(edited, "public.t"), "c").treatment)).toBe(second);
      }
  });

  test("leaves no trace once it is undone, and keeps what has no control", () => {
    expect(hide(hide(base, "mask"), "copy")).toStrictEqual(base);
    const renamed = withMapping({ to: "x.y", columns: { c: { to: "d", transforms: [{ type: "trim" }] } } });
    expect(hide(renamed, "mask").mappings[0].columns.c).toEqual({
      to: "d",
      transforms: [{ type: "trim" }, { type: "mask" }],
    });
    expect(hide(hide(renamed, "drop"), "copy")).toEqual(renamed);
  });

  test("shares a typed key, never lends a redacted one, and brings a stored one back", () => {
    const stored = withMapping({ columns: { c: { transforms: [{ type: "hash", key: "***" }] } } });
    const { d, e } = hide(hide(stored, "hash", "d"), "hash", "e").mappings[0].columns;
    expect(d.transforms[0].key).toMatch(/^[0-9a-f]{32}$/);
    expect(e).toEqual(d);
    expect(hide(hide(stored, "copy", "c", stored), "hash", "c", stored)).toEqual(stored);
  });
});

test("two edits are combined, and neither loses what it hides", () => {
  const [old, own, other] = ["old", "own", "other"].map((name) => ({ columns: [name], drop: true }));
  const start = from({}, { mappings: [{ table: "public.t", columns: { a: mask } }], rules: [old] });
  const mine = from({ exclude: ["x"], copyRate: "1MB/s" }, { rules: [own] });
  const theirs = from(
    { exclude: ["y"], copyRate: "2MB/s", slot: "s" },
    { mappings: [{ table: "public.t", columns: { a: mask, b: mask } }], rules: [old, other] },
  );
  expect(combine(start, mine, theirs)).toStrictEqual(
    from(
      { exclude: ["y", "x"], copyRate: "1MB/s", slot: "s" },
      { mappings: [{ table: "public.t", columns: { b: mask } }], rules: [other, own] },
    ),
  );
});

test("a plan's losses are those of a destination that keeps tables", () => {
  const tables = [
    { table: "a.a", target: "b.a", action: "new", existing: "replace" },
    { table: "a.b", target: "b.b", action: "copied-again" },
    { table: "a.c", target: "b.c", action: "left-out" },
  ];
  const lost = (plan, definition) => rowEffects(plan, definition).flatMap((each) => (each.loses ? each.tables : []));
  expect(lost({ tables }, base)).toEqual(["b.a", "b.b"]);
  expect(lost({ tables: tables.slice(1) }, { ...base, destination: { url: "kafka://h" } })).toEqual([]);
  expect(
    lost({ tables: [] }, from({ topics: ["t"] }, { destination: { ...base.destination, existing: "replace" } })),
  ).toHaveLength(1);
});

test("an error is marked at its field, and at no field of a similar name", () => {
  const error = (code, table = null) => ({ level: "error", code, table, message: "m", fix: "f" });
  const issues = issuesOf([
    error("source.privilege"),
    error("source.privilege", "a.b"),
    error("destination.table-not-empty", "a.b"),
  ]);
  expect(issues.map(({ field }) => field)).toEqual(["source.url", "destination.existing"]);
  expect(issuesAt([{ field: "rules[1].columns" }, { field: "rules[10]" }], "rules[1]")).toHaveLength(1);
});
