import { Argument, type Command, Option } from "commander";
import { examples, mayRead, running, waitFor, waiting, wholeNumber } from "./parts.ts";

export function addChanges(program: Command): void {
  waiting(mayRead(program.command("up")))
    .description("check manifests, apply them and wait for the machines")
    .addOption(
      new Option("--plan <file>", "apply what `plan --out` saved, unless its effect would now differ").conflicts([
        "filename",
        "substitute",
        "prune",
      ]),
    )
    .option("--no-replace", "fail rather than replace or delete a Machine")
    .option("--prune", "delete what an earlier `up` applied to these clusters and the input no longer holds")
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
    .description("wait for, pause, resume, restart or undo the rollout of a pool, a control plane or a ClusterClass")
    .addArgument(new Argument("<action>").choices(["status", "pause", "resume", "restart", "history", "undo"]))
    .argument("<kind/name>")
    .argument("[name]", "where the first argument is only the kind")
    .option("--timeout <duration>", "how long status waits; 0 for ever", "10m")
    .option("--to-revision <number>", "for undo; otherwise the previous revision", wholeNumber)
    .option("-y, --yes", "do not ask before undo replaces machines")
    .addHelpText(
      "after",
      examples("rollout restart md/workers", "rollout status md/workers", "rollout undo md/workers"),
    )
    .action(running(() => import("../commands/rollout.ts")));

  waiting(mayRead(program.command("delete")))
    .description("delete an object, with its machines, and wait until it is gone")
    .argument("[kind]")
    .argument("[name]", "or give kind/name")
    .option("-y, --yes", "do not ask")
    .option("--dry-run", "list what would be deleted, and change nothing")
    .addHelpText("after", examples("delete cluster demo --yes", "delete -f cluster.yaml --dry-run"))
    .action(running(() => import("../commands/delete.ts")));
}
