import { type Command, InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../domain/units.ts";

export interface ClientOptions {
  readonly url?: string;
  readonly token?: string;
  readonly config?: string;
  readonly json?: boolean;
}

/** A command that talks to the API, with the options that they all share. */
export function clientCommand(parent: Command, usage: string): Command {
  return parent
    .command(usage)
    .optionsGroup("Client options:")
    .addOption(new Option("--url <url>", "where SyncFlow listens, by default as its settings say").env("SYNCFLOW_URL"))
    .addOption(new Option("--token <token>", "its bearer token").env("SYNCFLOW_HTTP_TOKEN"))
    .addOption(configOption())
    .option("--json", "print the reply as JSON")
    .optionsGroup("Options:");
}

export function configOption(): Option {
  return new Option("--config <file>", "settings file (default: syncflow.yaml, if it exists)");
}

export function examples(...lines: readonly string[]): string {
  return `\nExamples:\n${lines.map((line) => `  syncflow ${line}`).join("\n")}`;
}

/** For an option that may be repeated. A comma inside a quoted name separates nothing. */
export function tableList(text: string, earlier: readonly string[] = []): string[] {
  const names = (text.match(/(?:"[^"]*"?|[^,"])+/g) ?? []).map((name) => name.trim()).filter(Boolean);
  if (names.length === 0) throw new InvalidArgumentError("Name at least one table.");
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
