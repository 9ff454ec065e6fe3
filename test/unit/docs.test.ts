import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const ROOT = join(import.meta.dirname, "../..");
const manual = readdirSync(join(ROOT, "docs"), { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".md"))
  .map((name) => join("docs", name));

function withoutCodeBlocks(markdown) {
  return markdown.replace(/^ *```[^]*?^ *```/gm, "");
}

/** The targets of inline links, images and link definitions, except those with a scheme such as `https:`. */
function relativeLinks(markdown) {
  const prose = withoutCodeBlocks(markdown).replace(/`[^`\n]*`/g, "code");
  const links = prose.matchAll(/\]\(([^)\s]+)|^\[[^\]]+\]: +(\S+)/gm);
  return Array.from(links, ([, inline, defined]) => inline ?? defined).filter((link) => !/^[a-z]+:/.test(link));
}

/** GitHub's anchors: "A `kafka://` source" gives `a-kafka-source`, and the same heading again gives `a-kafka-source-1`. */
function anchors(markdown) {
  const names = Array.from(withoutCodeBlocks(markdown).matchAll(/^#+ (.+)$/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
  return names.map((name, index) => {
    const repeats = names.slice(0, index).filter((earlier) => earlier === name).length;
    return repeats === 0 ? name : `${name}-${repeats}`;
  });
}

function brokenLinks(page, markdown) {
  return relativeLinks(markdown).filter((link) => {
    const [path, anchor] = link.split("#");
    const file = join(ROOT, path ? join(dirname(page), decodeURI(path)) : page);
    if (!existsSync(file)) return true;
    return anchor !== undefined && !anchors(readFileSync(file, "utf8")).includes(anchor);
  });
}

test.each(["README.md", "CHANGELOG.md", ...manual])("every relative link in %s resolves", (page) => {
  expect(brokenLinks(page, readFileSync(join(ROOT, page), "utf8"))).toEqual([]);
});

test("a missing file or heading counts as broken, and links in code or to other sites do not", () => {
  const markdown = [
    "[good](CHANGELOG.md#010), [good](#manual), [`no file`](absent.md), [no heading](CHANGELOG.md#absent)",
    "![no image](absent.png), [elsewhere](https://example.com/absent), `[in code](code.md)`",
    "```\n[in a block](block.md)\n```",
    "[defined]: #absent",
  ].join("\n");
  expect(brokenLinks("README.md", markdown)).toEqual(["absent.md", "CHANGELOG.md#absent", "absent.png", "#absent"]);
});

test.each(["connector.ts", "sink.ts"])("the page on connectors shows the example's %s as it is", (file) => {
  const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
  const code = read(`examples/json-lines/${file}`).replace(/^(import .*\n)+\n/, "");
  expect(read("docs/internals/connectors.md")).toContain(code);
});

test("the guide to a feed shows the example's rule and pipeline as they are", () => {
  const read = (path) => readFileSync(join(ROOT, path), "utf8");
  const replica = read("examples/search-index/replica.ts");
  expect(read("docs/guides/feed.md")).toContain(replica.slice(replica.indexOf("/** The rows")));
  expect(read("docs/guides/feed.md")).toContain(read("examples/search-index/feed.yaml"));
});
