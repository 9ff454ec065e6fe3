import { type Command, InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../lib/units.ts";

export interface ClientOptions {
  readonly url?: string;
  readonly token?: string;
  readonly config?: string;
  readonly json?: boolean;
}

/** Adds a command that calls the API, with the options that all such commands share. */
export function clientCommand(parent: Command, usage: string): Command {
  const command = parent.command(usage);
  for (const argument of command.registeredArguments)
    if (argument.name() === "id") argument.argParser(pipelineId).description = "the pipeline's name";
  return command
    .optionsGroup("Client options:")
    .addOption(new Option("--url <url>", "the service's address (default: from its settings)").env("SYNCFLOW_URL"))
    .addOption(new Option("--token <token>", "the service's bearer token").env("SYNCFLOW_HTTP_TOKEN"))
    .addOption(configOption())
    .option("--json", "print the reply as JSON")
    .optionsGroup("Options:");
}

/**
 * "", "." and ".." would disappear from the request's path, which would then name another route. An empty id is what an
 * unset shell variable gives.
 */
function pipelineId(text: string): string {
  if (["", ".", ".."].includes(text)) throw new InvalidArgumentError("Name a pipeline; syncflow status lists them.");
  return text;
}

export function configOption(): Option {
  return new Option("--config <file>", "settings file (default: syncflow.yaml, if it exists)");
}

export function forceOption(): Option {
  return new Option("--force", "write to the destination although the pipeline was cut over");
}

export function examples(...lines: readonly string[]): string {
  return `\nExamples:\n${lines.map((line) => `  syncflow ${line}`).join("\n")}`;
}

/** Parses a comma-separated option that may be repeated. A comma in quotes, as in `"a,b"`, is part of the name. */
export function tableList(text: string, earlier: readonly string[] = []): string[] {
  const names = (text.match(/(?:"[^"]*"?|[^,"])+/g) ?? []).map((name) => name.trim()).filter(Boolean);
  if (names.length === 0) throw new InvalidArgumentError("Give at least one name or pattern.");
  return [...earlier, ...names];
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

export function duration(text: string): number {
  const milliseconds = parseDuration(text);
  if (!milliseconds) throw new InvalidArgumentError("Write it with a unit, as in 90s or 2h.");
  return milliseconds;
}

export interface RangeOptions {
  readonly after?: string;
  readonly before?: string;
  readonly through?: string;
  readonly since?: string;
  readonly until?: string;
}

export function withRange(command: Command): Command {
  return command
    .option("--after <position>", "begin after this change")
    .option("--before <position>", "end just before this change; a replay leaves out its whole transaction")
    .option("--through <position>", "end with this change; a replay includes its whole transaction")
    .option("--since <time>", "begin at a time such as 2026-03-14T09:30:00Z, or a duration ago, such as 10m", time)
    .option("--until <time>", "end with the last transaction committed by then", time);
}

/** Turns a duration such as `10m` into the time that long ago. The server checks any other text. */
function time(text: string): string {
  const ago = parseDuration(text);
  return ago === null ? text : new Date(Math.max(0, Date.now() - ago)).toISOString();
}
