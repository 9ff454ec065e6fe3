import { expect, test } from "vitest";
import { keepSecrets, withoutMovedSecrets } from "../../../src/config/definition/secrets.ts";

const stored = {
  id: "a",
  source: { url: "postgres://db/shop" },
  destination: { url: "https://one.example/", secret: "kept" },
};

test.each([
  ["https://one.example/other", "***", "kept"],
  ["https://two.example/", "***", undefined],
  ["http://one.example/", "***", undefined],
  ["https://two.example/", "given", "given"],
])("a plan for %s with the secret %s uses %s", (url, secret, used) => {
  const written = { ...stored, destination: { url, secret } };
  expect(withoutMovedSecrets(keepSecrets(written, stored), written, stored).destination.secret).toBe(used);
});
