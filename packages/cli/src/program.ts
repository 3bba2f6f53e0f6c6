// The grammar of the command line. Commands load only when they run, so that help is instant.

import { readFileSync } from "node:fs";
import { Argument, Command, InvalidArgumentError, Option } from "commander";

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

const repeatable = (value: string, earlier: string[] = []) => [...earlier, value];

/** Commander calls an action with the arguments, the command's own options and the command. */
const running =
  (load: () => Promise<{ default: (options: never, ...args: never[]) => Promise<void> }>) =>
  async (...given: unknown[]) => {
    const command = given.at(-1) as Command;
    await (await load()).default(command.optsWithGlobals<never>(), ...(command.processedArgs as never[]));
  };

const waiting = (command: Command) =>
  command
    .option("--no-wait", "return once the change is stored")
    .option("--timeout <duration>", "how long to wait; 0 for ever", "10m");

const reading = (command: Command) =>
  command
    .requiredOption("-f, --filename <path...>", "files, folders, or - for standard input")
    .option("--substitute", "replace ${VAR} with values from the environment");

const waitFor = (unlessSet: string) =>
  new Option("--wait-for <stage>", "provisioned: every Machine has its provider ID; ready: every Node is Ready")
    .choices(["provisioned", "ready"])
    .default(unlessSet);

const examples = (...lines: string[]) => `\nExamples:\n${lines.map((line) => `  ironherd ${line}`).join("\n")}`;

function addChanges(program: Command): void {
  waiting(reading(program.command("up")))
    .description("check manifests, apply them and wait for the machines")
    .option("-y, --yes", "do not ask before machines are replaced or deleted")
    .addOption(waitFor("ready"))
    .addHelpText(
      "after",
      examples("up -f examples/quickstart.yaml --state .ironherd", "up -f cluster/ --wait-for provisioned"),
    )
    .action(running(() => import("./commands/up.ts")));

  waiting(program.command("scale"))
    .description("change the size of a MachineDeployment, a MachineSet or a control plane")
    .argument("<kind/name>")
    .argument("[name]", "where the first argument is only the kind")
    .requiredOption("--replicas <count>", "the new size", wholeNumber)
    .addOption(waitFor("provisioned"))
    .addHelpText("after", examples("scale machinedeployment/workers --replicas 5"))
    .action(running(() => import("./commands/scale.ts")));

  program
    .command("rollout")
    .description("wait for, pause, resume or restart the rollout of a MachineDeployment or a control plane")
    .addArgument(new Argument("<action>").choices(["status", "pause", "resume", "restart"]))
    .argument("<kind/name>")
    .argument("[name]", "where the first argument is only the kind")
    .option("--timeout <duration>", "how long status waits; 0 for ever", "10m")
    .addHelpText("after", examples("rollout restart md/workers", "rollout status md/workers"))
    .action(running(() => import("./commands/rollout.ts")));

  waiting(program.command("delete"))
    .description("delete an object, with its machines, and wait until it is gone")
    .argument("<kind>")
    .argument("[name]", "or give kind/name")
    .option("-y, --yes", "do not ask")
    .addHelpText("after", examples("delete cluster demo --yes"))
    .action(running(() => import("./commands/delete.ts")));
}

function addReports(program: Command): void {
  reading(program.command("plan"))
    .description("show which machines `up` would create, replace, update or delete, and why")
    .option("--detailed-exitcode", "exit 3 if a machine would be replaced or deleted")
    .addHelpText("after", examples("plan -f cluster/ --detailed-exitcode"))
    .action(running(() => import("./commands/plan.ts")));

  program
    .command("doctor")
    .description("check the store, credentials, services and quotas; it changes nothing")
    .option("-f, --filename <path...>", "check as if these manifests were applied")
    .option("--substitute", "replace ${VAR} with values from the environment")
    .addHelpText("after", examples("doctor", "doctor -f cluster.yaml"))
    .action(running(() => import("./commands/doctor.ts")));

  program
    .command("orphans")
    .description("report cloud resources without objects, Machines without instances and Nodes without Machines")
    .action(running(() => import("./commands/orphans.ts")));

  program
    .command("get")
    .description("list objects, or show one")
    .argument("<kind>")
    .argument("[name]", "or give kind/name")
    .option("-A, --all-namespaces", "list those of every namespace")
    .addHelpText("after", examples("get machines -o wide", "get md workers -o yaml"))
    .action(running(() => import("./commands/get.ts")));

  program
    .command("describe")
    .description("show a cluster as a tree, with the reason for every wait")
    .addArgument(new Argument("<kind>").choices(["cluster", "clusters", "Cluster", "cl", "hostedcluster", "hc"]))
    .argument("<name>")
    .usage("cluster <name> [options]")
    .action(running(() => import("./commands/describe.ts")));

  program
    .command("kubeconfig")
    .description("print the administrator's kubeconfig of a cluster")
    .argument("<name>")
    .addHelpText("after", examples("kubeconfig demo > demo.kubeconfig"))
    .action(running(() => import("./commands/kubeconfig.ts")));

  program
    .command("providers")
    .description("list the loaded providers and their kinds")
    .action(running(() => import("./commands/providers.ts")));
}

function addMove(program: Command): void {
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
    .option("--from-directory <folder>", "restore a backup; its clusters stay paused")
    .option("--activate", "with --from-directory: list how the backup differs from the cloud, then end the pause")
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
      ),
    )
    .action(running(() => import("./commands/move.ts")));
}

function addGenerators(program: Command): void {
  const source = (flags: string, description: string, ...rivals: string[]) =>
    new Option(flags, description).conflicts(rivals);
  const generate = program.command("generate").description("write a cluster's manifests, or a provider's package");
  generate
    .command("cluster")
    .description("fill in a cluster template from the flags and the environment, and print it")
    .argument("<name>")
    .addOption(source("-i, --infrastructure <provider>", "use a template of this provider", "from", "fromConfigMap"))
    .addOption(source("-f, --flavor <name>", "which of its templates", "from", "fromConfigMap"))
    .addOption(source("--from <file>", "use this template, or - for standard input", "fromConfigMap"))
    .option("--from-config-map <name>", "use the template in this ConfigMap")
    .option("--from-config-map-namespace <name>", "the ConfigMap's namespace")
    .option("--from-config-map-key <key>", "the key in it", "template")
    .option("--kubeconfig-context <name>", "the same as --context")
    .option("--target-namespace <name>", "put every object into this namespace, as -n does")
    .option("--kubernetes-version <version>", "sets KUBERNETES_VERSION")
    .option("--control-plane-machine-count <count>", "sets CONTROL_PLANE_MACHINE_COUNT; otherwise 1", wholeNumber)
    .option("--worker-machine-count <count>", "sets WORKER_MACHINE_COUNT; otherwise 0", wholeNumber)
    .option("--list-variables", "list the template's variables instead")
    .option("--write-to <file>", "write to this file instead of standard output")
    .addHelpText(
      "after",
      examples(
        "generate cluster demo -i simulated --worker-machine-count 2 | ironherd up -f - --state .ironherd",
        "generate cluster prod -i aws --list-variables",
      ),
    )
    .action(running(() => import("./commands/generate.ts")));

  generate
    .command("hosted-cluster")
    .description("write a HostedCluster, a NodePool and their Secrets, from files and the environment")
    .argument("<name>")
    .requiredOption("-i, --infrastructure <provider>", "the provider of the machines")
    .requiredOption("--control-plane-kubeconfig <file>", "the way to the control plane, which also gives its endpoint")
    .option("--credentials <file>", "an AWS credentials file, or OpenStack's clouds.yaml")
    .option("--pull-secret <file>", "registry credentials, as in Docker's config.json")
    .option("--ssh-key <file>", "a public key")
    .option("--ignition <file>", "the machines' Ignition config")
    .option("--ignition-url <url>", "or where they fetch it")
    .option("--ignition-ca <file>", "the authority of that address")
    .option("--ignition-token <file>", "the bearer token for it")
    .option("--kubernetes-version <version>", "the version that the Machines declare")
    .option("--replicas <count>", "the size of the pool; otherwise 0", wholeNumber)
    .option("--write-to <file>", "write to this file instead of standard output")
    .addHelpText(
      "after",
      examples(
        "generate hosted-cluster team -i aws --control-plane-kubeconfig team.kubeconfig --credentials aws.ini \\\n      --pull-secret pull.json --ssh-key id_ed25519.pub --ignition worker.ign --replicas 3",
      ),
    )
    .action(running(() => import("./commands/generate-hosted.ts")));

  program
    .command("cloud-config")
    .description("work with OpenShift's cloud config")
    .command("render")
    .description("print the ConfigMap kube-cloud-config for an Infrastructure and its ConfigMap, with no cluster")
    .requiredOption("-f, --filename <path...>", "files, folders, or - for standard input")
    .addHelpText("after", examples("cloud-config render -f infrastructure.yaml cloud-provider-config.yaml"))
    .action(running(() => import("./commands/cloud-config.ts")));
}

function addManagement(program: Command): void {
  program
    .command("install")
    .description("install the CRDs into a management cluster")
    .requiredOption("--crds-only", "install no manager; start one with `ironherd run`")
    .option("--print", "print them, and change nothing")
    .action(running(() => import("./commands/install.ts")));

  program
    .command("run")
    .description("run the manager until it is stopped")
    .option("--lease-seconds <seconds>", "how long other managers wait for this one if it dies", wholeNumber, 15)
    .addOption(new Option("--log-level <level>").choices(["debug", "info", "warn", "error"]).default("info"))
    .action(running(() => import("./commands/run.ts")));
}

export function createProgram(): Command {
  const { version } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8")) as {
    version: string;
  };
  const program = new Command("ironherd")
    .description("Keeps fleets of Kubernetes machines as declared.")
    .version(version)
    .exitOverride()
    .configureHelp({ showGlobalOptions: true })
    .option("--state <folder>", "use the embedded store in this folder, and no cluster")
    .option("--kubeconfig <file>", "the management cluster's kubeconfig")
    .option("--context <name>", "the context in it")
    .option("-n, --namespace <name>", "the namespace")
    .addOption(new Option("-o, --output <format>", "print data in this form").choices(["json", "yaml", "wide"]))
    .option("--provider <package>", 'also load this provider: a package, a path or "simulated"; repeatable', repeatable)
    .addHelpText("after", "\nExit status: 0 done, 1 failed or timed out, 2 bad usage or input.");
  addChanges(program);
  addReports(program);
  addMove(program);
  addGenerators(program);
  addManagement(program);
  return program;
}
