import { expect, test } from "vitest";
import { listSource } from "../../../src/runtime/pipeline/source-listing.ts";

/** Gives the URL with which the source would be asked. */
async function urlUsedFor(id: string | undefined, url: string) {
  let used = "";
  const definition = { source: { url: "postgres://app:secret@db:5432/shop" } };
  const supervisor = {
    find: async () => ({ refresh: async () => {}, lifecycle: { definition } }),
    node: { createSource: (source) => ((used = source.url), { list: async () => ({ items: [] }) }) },
  };
  await listSource(supervisor, { id, source: { url } }, new AbortController().signal);
  return used;
}

test("a listing uses the stored password for another database of the same server", async () => {
  expect(await urlUsedFor("shop", "postgres://app:***@db:5432/other")).toBe("postgres://app:secret@db:5432/other");
});

test.each([
  [undefined, "postgres://app:***@db:5432/shop"],
  ["shop", "postgres://app:***@elsewhere:5432/shop"],
  ["shop", "postgres://app:***@db:5432/shop?host=elsewhere"],
  ["shop", "postgres://app:***@db:5433/shop"],
  ["shop", "postgres://other:***@db:5432/shop"],
  ["shop", "mysql://app:***@db:5432/shop"],
])("a listing for %s lends no password to %s", async (id, url) => {
  await expect(urlUsedFor(id, url)).rejects.toMatchObject({ code: "pipeline.secret-needed" });
});
