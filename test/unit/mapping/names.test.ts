import { expect, test } from "vitest";
import { spell } from "../../../src/domain/naming.ts";
import { type Shape, shapeNamed } from "../../../src/domain/table.ts";
import { Planner } from "../../../src/flow/tables/planner.ts";

const CAPABILITIES = { takes: "sets", atomicWrites: true, transactionalDdl: true, unloggedColumns: "compute" } as const;

const planner = (destination: object, mappings: object[] = []) =>
  new Planner({ id: "p", source: { url: "" }, destination: { url: "", ...destination }, mappings }, CAPABILITIES);
const table = (name: string, columns: object[] = [], types: object[] = []): Shape => ({
  ...shapeNamed({ schema: "MyApp", name }),
  columns: columns.map((column, place) => ({ id: place + 1, type: "text", ...column })),
  types,
});
const anEnum = (name: string) => ({ id: name, kind: "enum", name, schema: "MyApp", labels: [] });

test.for([
  ["BookLoans", "book_loans"],
  ["HTTPStatus", "http_status"],
  ["userIDs", "user_ids"],
  ["URLsSeen", "urls_seen"],
  ["DBUser", "db_user"],
  ["PDFAsset", "pdf_asset"],
  ["post_ID", "post_id"],
  ["Address2Line", "address2_line"],
  ["Order Details", "order_details"],
  ["ÜberGröße", "über_größe"],
  ["__already_snake_2", "__already_snake_2"],
])("%s is %s in snake case", ([name, snake]) => {
  expect([spell(name, "snake"), spell(snake, "snake")]).toEqual([snake, snake]);
});

test("types and expressions follow the naming, and a mapping's `to` wins", () => {
  const shape = table(
    "BookLoans",
    [
      { name: "DueOn", type: '"MyApp"."LoanState"[]' },
      { name: "Note", generated: `("DueOn" || '"DueOn"''s') COLLATE "Note"` },
      { name: "Kept" },
    ],
    [anEnum('"MyApp"."LoanState"')],
  );
  expect(planner({ names: "snake" }).target(shape)).toMatchObject({
    schema: "my_app",
    name: "book_loans",
    columns: [
      { name: "due_on", type: "my_app.loan_state[]" },
      { name: "note", generated: `("due_on" || '"DueOn"''s') COLLATE "Note"` },
      { name: "kept" },
    ],
    types: [{ name: "my_app.loan_state", schema: "my_app" }],
  });
  const mapping = { table: '"MyApp"."BookLoans"', to: '"A"."B"', columns: { Kept: { to: "AsIs" } } };
  const { schema, name, columns } = planner({ names: "lower" }, [mapping]).target(shape);
  expect([schema, name, columns.map((column) => column.name)]).toEqual(["A", "B", ["dueon", "note", "AsIs"]]);
});

test("names that fall together are refused", () => {
  const snake = planner({ names: "snake" });
  expect(() => snake.checkTargets([table("BookLoans"), table("book_loans")])).toThrow("both be written");
  expect(() => snake.plan(table("t", [{ name: "DueOn" }, { name: "due_on" }]))).toThrow('the name "due_on"');
  const typed = (name: string) => table(`uses ${name.length}`, [], [anEnum(name)]);
  expect(() => snake.checkTargets([typed('"MyApp"."Mood"'), typed('"MyApp".mood')])).toThrow("both be named");
  expect(() => snake.checkTargets([typed('"MyApp"."Mood"'), table("mood")])).toThrow("both be named");
});

test("only a naming that respells changes the digest", () => {
  const [unset, keep, lower] = [{}, { names: "keep" }, { names: "lower" }].map((each) =>
    planner(each).digest(table("t")),
  );
  expect(keep).toBe(unset);
  expect(lower).not.toBe(unset);
});
