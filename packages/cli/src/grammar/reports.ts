import { Argument, type Command } from "commander";
import { running, reading, examples } from "./parts.ts";

export function addReports(program: Command): void {
  reading(program.command("plan"))
    .description("show which machines `up` would create, replace, update or delete, and why")
    .option("--detailed-exitcode", "exit 3 if a machine would be replaced or deleted")
    .option("--objects", "also print the objects that classes and hosted clusters expand to")
    .addHelpText("after", examples("plan -f cluster/ --detailed-exitcode", "plan -f class.yaml --objects -o yaml"))
    .action(running(() => import("../commands/plan.ts")));

  program
    .command("doctor")
    .description("check the store, credentials, services and quotas; it changes nothing")
    .option("-f, --filename <path...>", "check as if these manifests were applied")
    .option("--substitute", "replace ${VAR} with values from the environment")
    .addHelpText("after", examples("doctor", "doctor -f cluster.yaml"))
    .action(running(() => import("../commands/doctor.ts")));

  program
    .command("orphans")
    .description("report cloud resources without objects, Machines without instances and Nodes without Machines")
    .option("-f, --filename <path...>", "also search the accounts that these manifests name")
    .option("--substitute", "replace ${VAR} with values from the environment")
    .addHelpText("after", examples("orphans -o json", "orphans -f deleted-cluster.yaml"))
    .action(running(() => import("../commands/orphans.ts")));

  program
    .command("get")
    .description("list objects, or show one")
    .argument("<kind>")
    .argument("[name]", "or give kind/name")
    .option("-A, --all-namespaces", "list those of every namespace")
    .option("-w, --watch", "go on printing each change")
    .addHelpText("after", examples("get machines -o wide --watch", "get md workers -o yaml"))
    .action(running(() => import("../commands/get.ts")));

  program
    .command("describe")
    .description("show a cluster as a tree, with the reason for every wait")
    .addArgument(new Argument("<kind>").choices(["cluster", "clusters", "Cluster", "cl", "hostedcluster", "hc"]))
    .argument("<name>")
    .usage("cluster <name> [options]")
    .addHelpText("after", examples("describe cluster demo", "describe cluster demo -o mermaid"))
    .action(running(() => import("../commands/describe.ts")));

  program
    .command("kubeconfig")
    .description("print the administrator's kubeconfig of a cluster")
    .argument("<name>")
    .addHelpText("after", examples("kubeconfig demo > demo.kubeconfig"))
    .action(running(() => import("../commands/kubeconfig.ts")));

  program
    .command("providers")
    .description("list the loaded providers and their kinds")
    .addHelpText("after", examples("providers --provider ironherd-provider-acme"))
    .action(running(() => import("../commands/providers.ts")));
}
