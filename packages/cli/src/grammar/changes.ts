import { Argument, type Command } from "commander";
import { wholeNumber, running, waiting, reading, waitFor, examples } from "./parts.ts";

export function addChanges(program: Command): void {
  waiting(reading(program.command("up")))
    .description("check manifests, apply them and wait for the machines")
    .option("-y, --yes", "do not ask before machines are replaced or deleted")
    .addOption(waitFor("ready"))
    .addHelpText(
      "after",
      examples("up -f examples/quickstart.yaml --state .ironherd", "up -f cluster/ --wait-for provisioned"),
    )
    .action(running(() => import("../commands/up.ts")));

  waiting(program.command("scale"))
    .description("change the size of a MachineDeployment, a MachineSet or a control plane")
    .argument("<kind/name>")
    .argument("[name]", "where the first argument is only the kind")
    .requiredOption("--replicas <count>", "the new size", wholeNumber)
    .addOption(waitFor("provisioned"))
    .addHelpText("after", examples("scale machinedeployment/workers --replicas 5"))
    .action(running(() => import("../commands/scale.ts")));

  program
    .command("rollout")
    .description("wait for, pause, resume or restart the rollout of a pool, a control plane or a ClusterClass")
    .addArgument(new Argument("<action>").choices(["status", "pause", "resume", "restart"]))
    .argument("<kind/name>")
    .argument("[name]", "where the first argument is only the kind")
    .option("--timeout <duration>", "how long status waits; 0 for ever", "10m")
    .addHelpText("after", examples("rollout restart md/workers", "rollout status md/workers"))
    .action(running(() => import("../commands/rollout.ts")));

  waiting(program.command("delete"))
    .description("delete an object, with its machines, and wait until it is gone")
    .argument("<kind>")
    .argument("[name]", "or give kind/name")
    .option("-y, --yes", "do not ask")
    .addHelpText("after", examples("delete cluster demo --yes"))
    .action(running(() => import("../commands/delete.ts")));
}
