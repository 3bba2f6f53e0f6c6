import type { Command } from "commander";
import { examples, reading, running, wholeNumber } from "./parts.ts";

export function addReports(program: Command): void {
  reading(program.command("plan"))
    .description("show what `up` would do to objects, infrastructure and machines, and why")
    .option("--detailed-exitcode", "exit 3 if a machine would be replaced or deleted")
    .option("--objects", "also print the objects that classes and hosted clusters expand to")
    .option("--refresh", "also ask the cloud which requests the infrastructure needs; it takes credentials")
    .option("--prune", "plan `up --prune`")
    .option("--out <file>", "save the plan and its input for `up --plan`")
    .addHelpText(
      "after",
      examples(
        "plan -f cluster/ --detailed-exitcode",
        "plan -f cluster/ -o markdown --out cluster.plan",
        "plan -f class.yaml --objects -o yaml",
      ),
    )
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
    .description("list objects, or show some by name")
    .argument("<kind>", 'one, several with commas, "all", or kind/name')
    .argument("[name...]")
    .option("-l, --selector <labels>", "only objects with these labels, as in tier=web,zone!=a")
    .option("-A, --all-namespaces", "list those of every namespace")
    .option("-w, --watch", "go on printing each change")
    .addHelpText(
      "after",
      examples("get machines -o wide --watch", "get md workers -o yaml", "get md,machines -l team=web -o name"),
    )
    .action(running(() => import("../commands/get.ts")));

  program
    .command("describe")
    .description("show a cluster as a tree with the reason for every wait, or any other object in depth")
    .argument("<kind>")
    .argument("[name]", "or give kind/name")
    .option("--console-lines <count>", "how much of a Machine's console log to ask its cloud for", wholeNumber, 20)
    .addHelpText(
      "after",
      examples("describe cluster demo", "describe cluster demo -o mermaid", "describe machine demo-a"),
    )
    .action(running(() => import("../commands/describe.ts")));

  program
    .command("kubeconfig")
    .description("print the administrator's kubeconfig of a cluster")
    .argument("<name>")
    .addHelpText("after", examples("kubeconfig demo > demo.kubeconfig"))
    .action(running(() => import("../commands/kubeconfig.ts")));

  program
    .command("explain")
    .description("describe a kind or one of its fields")
    .argument("<kind.field>")
    .option("--recursive", "list every field below it, without descriptions")
    .addHelpText("after", examples("explain awsmachine.spec.rootVolume"))
    .action(running(() => import("../commands/explain.ts")));

  program
    .command("version")
    .description("print the versions of this program and of the installed manager")
    .option("--client", "do not ask the cluster")
    .addHelpText("after", examples("version --client"))
    .action(running(() => import("../commands/version.ts")));

  program
    .command("providers")
    .description("list the loaded providers and their kinds")
    .addHelpText("after", examples("providers --provider ironherd-provider-acme"))
    .action(running(() => import("../commands/providers.ts")));
}
