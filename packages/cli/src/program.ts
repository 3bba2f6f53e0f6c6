// The grammar of the command line. Commands load only when they run, so that help is instant.

import { Command, Option } from "commander";
import { addChanges } from "./grammar/changes.ts";
import { addGenerators } from "./grammar/generators.ts";
import { addCompletion, addManagement } from "./grammar/management.ts";
import { addMove } from "./grammar/move.ts";
import { repeatable } from "./grammar/parts.ts";
import { addReports } from "./grammar/reports.ts";
import { VERSION } from "./version.ts";

export function createProgram(): Command {
  const program = new Command("ironherd")
    .description("Keeps fleets of Kubernetes machines as declared.")
    .version(VERSION)
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .option("--state <folder>", "use the embedded store in this folder, and no cluster")
    .option("--kubeconfig <file>", "the management cluster's kubeconfig")
    .option("--context <name>", "the context in it")
    .option("-n, --namespace <name>", "the namespace")
    .addOption(
      new Option("-o, --output <format>", "print data in this form").choices(["json", "yaml", "wide", "mermaid"]),
    )
    .option("--provider <package>", 'also load this provider: a package, a path or "simulated"; repeatable', repeatable)
    .option("--without-provider <name>", "leave out a provider that is installed; repeatable", repeatable)
    .option("--config <file>", "the file that names providers; otherwise ~/.config/ironherd/config.yaml")
    .hook("preAction", (root, command) => {
      if (root.getOptionValue("output") === "mermaid" && command.name() !== "describe")
        root.error("error: only describe has -o mermaid");
    })
    .addHelpText("after", "\nExit status: 0 done, 1 failed or timed out, 2 bad usage or input.");
  addChanges(program);
  addReports(program);
  addMove(program);
  addGenerators(program);
  addManagement(program);
  addCompletion(program);
  return program;
}
