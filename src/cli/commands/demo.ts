import type { Command } from "commander";
import { configOption, examples } from "../options.ts";

export function addDemo(program: Command): void {
  program
    .command("demo")
    .description("Mirror a sample shop with live traffic, on private servers")
    .addOption(configOption())
    .addHelpText("after", examples("demo"))
    .action(async ({ config }: { config?: string }) => {
      const { demo } = await import("../foreground/demo.ts");
      await demo(config);
    });
}
