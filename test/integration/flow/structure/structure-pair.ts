import { join } from "node:path";
import { expect } from "vitest";
import { runCommand } from "../../../../src/embedded/command.ts";
import { findPgDump } from "../../../../src/embedded/find-program.ts";
import type { ApiClient } from "../../../support/api-client.ts";
import { createManagedDatabase } from "../../../support/least-privilege.ts";
import { postgresPair } from "../../../support/postgres-pair.ts";
import { say } from "../../../support/programs.ts";

async function dump({ url }: { url: string }) {
  const { bin, env } = await findPgDump(14, say);
  const options = ["--schema-only", "--no-owner", "--no-privileges", "--no-publications", "--exclude-schema=syncflow"];
  const text = await runCommand(join(bin, "pg_dump"), [...options, url], { env });
  return text.split("\n").filter((line) => !/^(--|\\|$)/.test(line));
}

/** A pipeline with `structure: full`, by default between two ordinary owners. */
export async function structurePair(service: ApiClient, options: Parameters<typeof postgresPair>[1]) {
  const pair = await postgresPair(service, {
    ...options,
    source: options.source ?? (await createManagedDatabase()),
    destination: options.destination ?? (await createManagedDatabase()),
    definition: { ...options.definition, destination: { structure: "full", ...options.definition?.destination } },
  });
  const { source, destination, pipeline } = pair;
  const differences = async () => (await pipeline.items("/structure")).filter(({ state }) => state !== "not-carried");
  return {
    ...pair,
    differences,
    /** The rows are the same, and so is the structure: by the pipeline's word, and by pg_dump's. */
    expectLevel: async () => {
      await pipeline.expectMirrored();
      const { warnings } = await pipeline.status();
      expect(warnings.filter(({ code }) => code.startsWith("destination.structure"))).toEqual([]);
      expect(await differences()).toEqual([]);
      expect(await dump(destination)).toEqual(await dump(source));
    },
  };
}
