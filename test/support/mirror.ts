import { randomBytes } from "node:crypto";
import { expect } from "vitest";
import type { ApiClient } from "./api-client.ts";
import { cleanUp } from "./cleanup.ts";
import { expectMirrored } from "./expect-mirrored.ts";

const SUSPENDED = { code: "pipeline.table-suspended" };

type End = { url: string };

/** Starts a pipeline between a source and a destination of any kind. It is deleted when the test ends. */
export async function startMirror(
  service: ApiClient,
  source: End,
  destination: End,
  more: Record<string, object> = {},
) {
  const pipeline = await createMirror(service, source, destination, more);
  cleanUp(pipeline.remove);
  await pipeline.command("start");
  return pipeline;
}

/** Creates such a pipeline without starting it. The caller must clean it up. */
export async function createMirror(service: ApiClient, source: End, destination: End, more: Record<string, object>) {
  const definition = {
    ...more,
    id: `mirror-${randomBytes(4).toString("hex")}`,
    source: { url: source.url, ...more.source },
    destination: { url: destination.url, ...more.destination },
  };
  const pipeline = await service.create(definition);

  /** Catches up, and asserts that there is no pending dead letter. A failure reports the pipeline's error. */
  async function settle() {
    const { status } = await service.request("POST", `${pipeline.path}/catch-up?timeout=45s`);
    const { error } = await pipeline.status();
    expect(status, JSON.stringify(error)).toBe(200);
    const deadLetters = await pipeline.items("/dead-letters?status=pending");
    expect(deadLetters, JSON.stringify(deadLetters)).toEqual([]);
  }

  return {
    ...pipeline,
    definition,
    remove: () => service.request("DELETE", `${pipeline.path}?force=true`),
    settle,
    /** Makes the changes while the pipeline is stopped, so that it reads them as one backlog. */
    async backlog(change: () => Promise<unknown>) {
      await pipeline.command("stop");
      await change();
      await pipeline.command("start");
    },
    async expectMirrored() {
      await settle();
      await expectMirrored(source, destination);
    },
    /** The warning of a table that waits alone, once a catch-up is refused for it. */
    async suspension() {
      expect(await pipeline.call("POST", "/catch-up?timeout=45s", undefined, 409)).toMatchObject(SUSPENDED);
      const { status, error, warnings } = await pipeline.status();
      expect({ status, error }).toEqual({ status: "RUNNING", error: null });
      return warnings.find(({ code }) => code === SUSPENDED.code);
    },
    failure: async () => (await pipeline.reaches({ status: "FAILED" })).error,
  };
}
