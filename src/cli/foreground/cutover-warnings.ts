import { reverseIdOf } from "../../domain/cutover.ts";
import { type Finding, toFinding } from "../../domain/errors.ts";
import type { PipelineDefinition } from "../../domain/pipeline.ts";
import { findingLines, warn } from "../terminal/print.ts";
import { freezerAt } from "./freezer.ts";
import type { LocalServer } from "./local-server.ts";

/** Some of what a cutover needs takes a restart or an administrator, so it is better known before a long copy. */
export async function warnOfCutover(
  server: LocalServer,
  { id, source, destination }: PipelineDefinition,
  { freeze, reverse }: { readonly freeze: boolean; readonly reverse?: boolean },
  signal: AbortSignal,
): Promise<void> {
  const errors: Finding[] = [];
  if (freeze)
    await (await freezerAt(source.url)).check({ reverse }).catch((error: unknown) => errors.push(toFinding(error)));
  if (reverse) {
    const body = {
      id: reverseIdOf(id),
      source: { url: destination.url, snapshot: "never" },
      destination: { url: source.url },
    } as const;
    const { findings } = await server.api.plan(body, { signal });
    const ofServer = findings.filter(
      ({ level, code, table }) => level === "error" && code.startsWith("source.") && !table,
    );
    errors.push(
      ...ofServer.map((each) => ({
        ...each,
        message: `the new database is the source of the way back, and ${each.message}`,
      })),
    );
  }
  if (errors.length > 0)
    warn(
      "The cutover would be refused as things are now:",
      ...errors.flatMap((each) => findingLines({ ...each, level: "warning" })),
    );
}
