import { expect, test } from "vitest";
import { finding } from "../../../src/domain/errors.ts";
import { groupFindings, latestFindings } from "../../../src/domain/findings.ts";

const about = (name: string, message: string, fix = "Wait.") =>
  finding("warning", "destination.triggers-enforced", { schema: "public", name }, message, fix);

test("findings that say the same of several tables are one, with every statement of their fixes", () => {
  const findings = ["a", "B b", "c"].map((name) =>
    about(name, `shop."${name}" has triggers.`, `Run: ALTER TABLE shop."${name}" DISABLE TRIGGER ALL;`),
  );
  const [grouped, ...rest] = groupFindings(findings);
  expect(rest).toEqual([]);
  expect(grouped).toMatchObject({ table: "public.a", tables: ["public.a", 'public."B b"', "public.c"] });
  expect(grouped.message).toBe('shop."a" has triggers. The same goes for 2 more tables: public."B b", public.c.');
  expect(grouped.fix.match(/Run|ALTER/g)).toEqual(["Run", "ALTER", "ALTER", "ALTER"]);
});

test("a thousand tables give a short message, and advice once", () => {
  const names = Array.from({ length: 1000 }, (_, n) => `t${n}`);
  const [grouped] = groupFindings(names.map((name) => about(name, `public.${name} is odd.`, `Resync public.${name}.`)));
  expect(grouped.tables).toHaveLength(1000);
  expect(grouped.message.length).toBeLessThan(500);
  expect(grouped.fix).toBe("Resync public.t0. Do the same for the other tables.");
});

test("other causes, levels and columns stay apart", () => {
  const findings = [
    about("a", "public.a.x was rounded."),
    about("a", "public.a.y was rounded."),
    about("b", "public.b is locked."),
    { ...about("c", "public.c is locked."), level: "error" as const },
  ];
  expect(groupFindings(latestFindings(findings, []))).toEqual(findings);
});

test("a later report replaces what an earlier one said of a table, and repeats nothing", () => {
  const [old, other, latest] = [about("a", "old."), about("b", "other."), about("a", "new.")];
  expect(latestFindings([old, other], [latest, latest])).toEqual([latest, other]);
});
