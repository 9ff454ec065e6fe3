import { expect, test } from "vitest";
import { createLogger } from "../../../src/runtime/log.ts";

test("a line is one JSON object, with no URL's password in it", () => {
  const lines: string[] = [];
  createLogger((line) => lines.push(line)).warn("cannot reach postgres://app:p@ss/w@db/shop\nat all", {
    url: "nats://:hidden@broker",
    tries: 2,
  });
  expect(lines.map((line) => JSON.parse(line))).toEqual([
    {
      time: expect.any(String),
      level: "warn",
      message: "cannot reach postgres://app:***@db/shop\nat all",
      url: "nats://:***@broker",
      tries: 2,
    },
  ]);
});
