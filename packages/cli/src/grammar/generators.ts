import { Option, type Command } from "commander";
import { wholeNumber, running, examples } from "./parts.ts";

export function addGenerators(program: Command): void {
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
    .action(running(() => import("../commands/generate.ts")));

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
    .action(running(() => import("../commands/generate-hosted.ts")));

  generate
    .command("provider")
    .description("write a provider's package, which builds and passes its tests at once")
    .argument("<name>")
    .option("--directory <folder>", "where; otherwise ironherd-provider-NAME")
    .addHelpText("after", examples("generate provider nimbus"))
    .action(running(() => import("../commands/generate-provider.ts")));

  program
    .command("cloud-config")
    .description("work with OpenShift's cloud config")
    .command("render")
    .description("print the ConfigMap kube-cloud-config for an Infrastructure and its ConfigMap, with no cluster")
    .requiredOption("-f, --filename <path...>", "files, folders, or - for standard input")
    .addHelpText("after", examples("cloud-config render -f infrastructure.yaml cloud-provider-config.yaml"))
    .action(running(() => import("../commands/cloud-config.ts")));
}
