import { type Command, Option } from "commander";
import { NAMINGS } from "../../domain/naming.ts";
import type { SyncOptions } from "../foreground/sync.ts";
import { configOption, duration, examples, tableList } from "../options.ts";

const URLS = "postgres://app@db/shop postgres://etl@reports/shop";

export function addSync(program: Command): void {
  const existing = new Option("--existing <what>", "for a destination table that holds rows (default: fail)");
  const timeout = new Option("--timeout <duration>", "as --once, but give up after this long");
  program
    .command("sync")
    .summary("Copy one database to another, and keep it in sync")
    .description(
      "Copy one database to another, and keep it in sync. If you run it again with the same two databases, it " +
        "continues where it stopped, and options that you leave out keep their last value.",
    )
    .argument("<source>", "URL of the database to read")
    .argument("<destination>", "URL of the database to write")
    .option("--tables <list>", "names or patterns, separated by commas (default: all)", tableList)
    .option("--topics <list>", "for a kafka:// source: names or patterns, separated by commas", tableList)
    .addOption(existing.choices(["fail", "keep", "replace"]))
    .addOption(
      new Option("--names <spelling>", "of tables and columns in the destination (default: keep)").choices(NAMINGS),
    )
    .option("--once", "exit when caught up, with code 1 if dead letters are pending")
    .addOption(timeout.argParser(duration).implies({ once: true }))
    .option("--release", "remove the pipeline and its slot; with --once, after catching up")
    .option("--store-again", "after data-dir was restored: take its definition, with these options, as current")
    .option("--id <id>", "the pipeline's name (default: made from the two databases)")
    .addOption(configOption())
    .addHelpText("after", examples(`sync ${URLS}`, `sync ${URLS} --once --tables 'sales.*'`, `sync ${URLS} --release`))
    .action(async (source: string, destination: string, options: SyncOptions) => {
      const { sync } = await import("../foreground/sync.ts");
      await sync(source, destination, options);
    });
}
