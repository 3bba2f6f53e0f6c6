// The grammar of the command line. Commands load only when they run, so that help is instant.

import { Command, InvalidArgumentError, Option } from "commander";
import { addChanges } from "./grammar/changes.ts";
import { addEdits } from "./grammar/edits.ts";
import { addGenerators } from "./grammar/generators.ts";
import { addCompletion, addManagement } from "./grammar/management.ts";
import { addMove } from "./grammar/move.ts";
import { repeatable } from "./grammar/parts.ts";
import { addReports } from "./grammar/reports.ts";
import { VERSION } from "./version.ts";

/** The formats that only one command has. */
const OWN_FORMATS: Record<string, string> = { mermaid: "describe", markdown: "plan", name: "get", jsonpath: "get" };

function outputOption(): Option {
  const formats = ["json", "yaml", "wide", "mermaid", "markdown", "name"];
  const parse = (format: string) => {
    if (formats.includes(format) || format.startsWith("jsonpath=")) return format;
    throw new InvalidArgumentError(`Allowed choices are ${formats.join(", ")}, jsonpath=TEMPLATE.`);
  };
  return new Option("-o, --output <format>", "print data in this form, or as jsonpath=TEMPLATE")
    .choices(formats)
    .argParser(parse);
}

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
    .addOption(outputOption())
    .option("--provider <package>", 'also load this provider: a package, a path or "simulated"; repeatable', repeatable)
    .option("--without-provider <name>", "leave out a provider that is installed; repeatable", repeatable)
    .option("--config <file>", "the file that names providers; otherwise ~/.config/ironherd/config.yaml")
    .hook("preAction", (root, command) => {
      const [format = ""] = String(root.getOptionValue("output")).split("=");
      const owner = Object.hasOwn(OWN_FORMATS, format) ? OWN_FORMATS[format] : undefined;
      if (owner && owner !== command.name()) root.error(`error: only ${owner} has -o ${format}`);
    })
    .addHelpText(
      "after",
      "\nExit status: 0 done, 1 failed or timed out, 2 bad usage or input.\nWhen something is stuck, see docs/troubleshooting.md.",
    );
  addChanges(program);
  addEdits(program);
  addReports(program);
  addMove(program);
  addGenerators(program);
  addManagement(program);
  addCompletion(program);
  return program;
}
