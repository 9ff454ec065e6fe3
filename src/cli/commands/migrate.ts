import { type Command, Option } from "commander";
import { NAMINGS } from "../../domain/naming.ts";
import type { MigrateOptions } from "../foreground/migrate.ts";
import { configOption, duration, examples, tableList } from "../options.ts";

const URLS = "postgres://app@old/shop postgres://app@new/shop";

export function addMigrate(program: Command): void {
  const existing = new Option("--existing <what>", "for a destination table that holds rows (default: fail)");
  const names = new Option("--names <spelling>", "of tables and columns in the destination (default: keep)");
  const release = new Option("--release", "give the migration or its way back up, and remove its slot");
  program
    .command("migrate")
    .summary("Move a whole database to another server")
    .description(
      "Move a whole database while the application runs: its structure, its rows, and every later change. If you " +
        "run it again with the same two databases, it continues where it stopped.",
    )
    .argument("<source>", "URL of the old database")
    .argument("<destination>", "URL of the new database")
    .option("--cutover", "once the copy is verified: freeze the old database, cut over, release the slot and exit")
    .option("--no-freeze", "at the cutover, leave it to you to stop the writes")
    .option("--reverse", "after the cutover, go on running to keep the old database current")
    .option("--timeout <duration>", "how long the cutover may stop the writes (default: 60s)", duration)
    .addOption(names.choices(NAMINGS))
    .option("--tables <list>", "names or patterns, separated by commas (default: all)", tableList)
    .addOption(existing.choices(["fail", "keep", "replace"]))
    .addOption(release.conflicts("cutover"))
    .option("--force", "release the slot even if the old database was written after the cutover, or does not answer")
    .option("--store-again", "after data-dir was restored: take its definition, with these options, as current")
    .option("--id <id>", "the pipeline's name (default: made from the two databases)")
    .addOption(configOption())
    .addHelpText(
      "after",
      examples(
        `migrate ${URLS}`,
        `migrate ${URLS} --cutover --reverse`,
        "migrate mysql://app@old/shop postgres://app@new/shop --names snake --cutover",
      ),
    )
    .action(async (source: string, destination: string, options: MigrateOptions) => {
      const { migrate } = await import("../foreground/migrate.ts");
      await migrate(source, destination, options);
    });
}
