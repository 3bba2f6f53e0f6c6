import { Option, type Command } from "commander";
import { repeatable, running, examples } from "./parts.ts";

export function addMove(program: Command): void {
  const toStore = ["toKubeconfig", "toKubeconfigContext"];
  program
    .command("move")
    .description("hand clusters to another manager, or back them up and restore them")
    .option("--kubeconfig-context <name>", "the same as --context")
    .option("--to-kubeconfig <file>", "the target's kubeconfig")
    .option("--to-kubeconfig-context <name>", "the context in it")
    .addOption(new Option("--to-state <folder>", "the target is the embedded store in this folder").conflicts(toStore))
    .addOption(
      new Option("--to-directory <folder>", "write a backup").conflicts([...toStore, "toState", "fromDirectory"]),
    )
    .option("--from-directory <folder>", "restore a backup; its clusters are standbys until --activate")
    .option("--activate", "list how a restored or copied cluster differs from the cloud, then end its hold")
    .option("--allow-incomplete", "with --from-directory: restore a backup that lacks files; machines may leak")
    .option("--cluster <name>", "only this cluster, and not the whole namespace; repeatable", repeatable)
    .option("--dry-run", "check everything and print the plan, but change nothing")
    .addOption(new Option("--abort", "undo a run that was interrupted").conflicts(["dryRun", "activate"]))
    .option("--timeout <duration>", "how long to wait for the source to come to rest; 0 for ever", "10m")
    // clusterctl's. No API warning is printed in any case.
    .addOption(new Option("--hide-api-warnings <set>").choices(["default", "all", "none"]).hideHelp())
    .addHelpText(
      "after",
      examples(
        "move --to-kubeconfig new.kubeconfig --cluster demo --dry-run",
        "move --state .ironherd --to-kubeconfig demo.kubeconfig",
        "move --to-directory backup",
        "move --from-directory backup --to-kubeconfig new.kubeconfig --activate",
        "move --abort",
      ),
    )
    .action(running(() => import("../commands/move.ts")));
}
