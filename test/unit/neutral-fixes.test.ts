import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { problemLines } from "../../src/cli/terminal/print.ts";

const SOURCES = fileURLToPath(new URL("../../src/", import.meta.url));
const SHOWN_EVERYWHERE = /^(domain|flow|mapping|protocol|runtime|connectors|config\/definition)\/.*\.ts$/;
const FRONT_END_WORDS =
  /`syncflow [a-z]+\b(?! \$)|[ (]--(force|freeze|reverse|repair|existing|names|sql|store-again)\b|\?force/;
const COMMENT = /^\s*(\/\/|\/?\*)/;

test("the service's messages name no command, flag or parameter, since every front end shows them", () => {
  const files = readdirSync(SOURCES, { recursive: true, encoding: "utf8" }).filter((file) =>
    SHOWN_EVERYWHERE.test(file),
  );
  const lines = files.flatMap((file) => readFileSync(SOURCES + file, "utf8").split("\n"));
  expect(lines.filter((line) => !COMMENT.test(line) && FRONT_END_WORDS.test(line))).toEqual([]);
});

test("the command line adds its own words for a fix", () => {
  expect(problemLines({ code: "pipeline.cut-over", message: "refused.", fix: "Force it." })).toEqual([
    "pipeline.cut-over: refused.",
    "Fix: Force it.",
    "Command line: --force",
  ]);
});
