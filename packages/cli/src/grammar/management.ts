import { Argument, Option, type Command } from "commander";
import { wholeNumber, address, running, examples } from "./parts.ts";

export function addManagement(program: Command): void {
  const ofManager = (flags: string, description: string) => new Option(flags, description).conflicts("crdsOnly");
  program
    .command("install")
    .description("install or upgrade the CRDs and the manager in a cluster; -n chooses the manager's namespace")
    .option("--print", "print the manifests, and change nothing")
    .addOption(
      new Option("--chart <folder>", "write them as a Helm chart, and change nothing").conflicts([
        "print",
        "crdsOnly",
        "takeOverCrds",
      ]),
    )
    .option("--crds-only", "install no manager; start one with `ironherd run`")
    .addOption(ofManager("--image <name>", "the manager's image"))
    .addOption(ofManager("--no-webhook", "serve no v1beta1 to other clients"))
    .addOption(ofManager("--webhook-url <url>", "where the API server calls the webhook, in place of the Service"))
    .addOption(new Option("--take-over-crds", "replace CRDs that another installation has made").conflicts("print"))
    .addHelpText("after", examples("install --image my-registry/ironherd:1", "install --print > ironherd.yaml"))
    .action(running(() => import("../commands/install.ts")));

  const ofTakeover = (flags: string, description: string) => new Option(flags, description).conflicts("undo");
  program
    .command("takeover")
    .description("stop Cluster API's Go controllers and install Ironherd in their place; -n chooses its namespace")
    .option("--dry-run", "list unsupported fields, replaced Machines and cloud writes, and change nothing")
    .option("--undo", "stop Ironherd, and put the Go controllers back")
    .option("-y, --yes", "go on although the list holds more than Ironherd's own tags")
    .option("--force", "stop the running controllers without waiting for their launches and deletions")
    .addOption(ofTakeover("--image <name>", "the manager's image").conflicts("crdsOnly"))
    .addOption(ofTakeover("--crds-only", "install no manager; start one with `ironherd run`"))
    .addOption(ofTakeover("--take-over-crds", "replace upstream's CRDs, so that Ironherd serves their v1beta1"))
    .addOption(ofManager("--no-webhook", "serve no v1beta1 to other clients"))
    .addOption(ofManager("--webhook-url <url>", "where the API server calls the webhook, in place of the Service"))
    .addOption(ofTakeover("--backup <folder>", "where the backup goes; otherwise ~/.local/state/ironherd"))
    .option("--no-backup", "make no backup")
    .option("--timeout <duration>", "how long to wait for each step; 0 for ever", "10m")
    .addHelpText("after", examples("takeover --dry-run", "takeover --image my-registry/ironherd:1", "takeover --undo"))
    .action(running(() => import("../commands/takeover.ts")));

  program
    .command("run")
    .description("run the manager until it is stopped; -n limits it to a namespace")
    .option("--watch-filter <value>", "manage only clusters with this label cluster.x-k8s.io/watch-filter")
    .option("--listen <address>", "serve /healthz, /readyz and /metrics there", address)
    .option("--webhook-listen <address>", "serve the conversion webhook there", address)
    .option("--system-namespace <name>", "where the webhook keeps its authority; otherwise ironherd-system")
    .option("--lease-seconds <seconds>", "how long other managers wait for this one if it dies", wholeNumber, 15)
    .addOption(new Option("--log-level <level>").choices(["debug", "info", "warn", "error"]).default("info"))
    .addHelpText("after", examples("run --listen 127.0.0.1:8080", "run --watch-filter east"))
    .action(running(() => import("../commands/run.ts")));
}

export function addCompletion(program: Command): void {
  program
    .command("completion")
    .description("print a script that completes commands, flags and kinds")
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
    .addHelpText(
      "after",
      examples("completion bash >> ~/.bashrc", "completion fish > ~/.config/fish/completions/ironherd.fish"),
    )
    .action(running(() => import("../commands/completion.ts")));

  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action(async (words: string[]) => {
      const { complete } = await import("../complete.ts");
      for (const candidate of await complete(program, words)) console.log(candidate);
    });
}
