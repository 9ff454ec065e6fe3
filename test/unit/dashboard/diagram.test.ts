import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { pipelineMachine } from "../../../actors/pipeline.ts";
import { DIAGRAM, drawStatechart } from "../../../scripts/statechart.mjs";

const { svg } = await drawStatechart();

test("the manual's diagram is current", () => {
  expect(readFileSync(DIAGRAM, "utf8") === svg, "run `npm run diagram`").toBe(true);
});

test("every state and every event of the machine is in it", () => {
  const below = (node) => Object.values(node.states).flatMap((child) => [child, ...below(child)]);
  for (const { path } of below(pipelineMachine.root)) expect(svg).toContain(`data-state="${path.join(".")}"`);
  for (const event of pipelineMachine.events) expect(svg).toMatch(new RegExp(`\\b${event}\\b`));
});
