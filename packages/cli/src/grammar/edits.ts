import { type Command, Option } from "commander";
import { examples, running } from "./parts.ts";

/** The commands that change one object as kubectl does, and return without waiting. */
export function addEdits(program: Command): void {
  for (const [name, noun] of Object.entries({ annotate: "annotations", label: "labels" }))
    program
      .command(name)
      .description(`set ${noun} with KEY=VALUE, and remove them with KEY-`)
      .argument("<kind>")
      .argument("[words...]", "the object's name, and the changes")
      .option("--overwrite", "replace a value that is set already")
      .option("-l, --selector <labels>", "change every object with these labels")
      .option("--dry-run", "check the change, and store nothing")
      .addHelpText("after", examples(`${name} cluster demo team=web`, `${name} machine/demo-a team-`))
      .action(running(async () => ({ default: (await import("../commands/metadata.ts")).setter(noun as "labels") })));

  const changing = (command: Command) =>
    command
      .argument("<kind>")
      .argument("[name]", "or give kind/name")
      .option("-y, --yes", "do not ask before machines are replaced or deleted");

  changing(program.command("patch"))
    .description("change fields of an object")
    .option("-p, --patch <text>", "the patch, in JSON or YAML")
    .addOption(new Option("--patch-file <file>", "read the patch from this file").conflicts("patch"))
    .addOption(
      new Option("--type <type>", "a JSON merge patch, or a JSON patch").choices(["merge", "json"]).default("merge"),
    )
    .option("--dry-run", "check the change and show its plan, but store nothing")
    .addHelpText("after", examples(`patch md/workers -p '{"spec":{"replicas":5}}'`))
    .action(running(() => import("../commands/patch.ts")));

  changing(program.command("edit"))
    .description("change an object in $KUBE_EDITOR or $EDITOR")
    .addHelpText("after", examples("edit md/workers"))
    .action(running(() => import("../commands/edit.ts")));

  const pausing = { pause: "stop all work on a cluster or another object, deletions included", resume: "end a pause" };
  for (const [name, description] of Object.entries(pausing))
    program
      .command(name)
      .description(description)
      .argument("<kind>")
      .argument("[name]", "or give kind/name")
      .addHelpText("after", examples(`${name} cluster demo`))
      .action(running(async () => ({ default: (await import("../commands/pause.ts")).pauser(name === "pause") })));

  for (const [name, ours] of Object.entries({ apply: "up", diff: "plan" }))
    program
      .command(name, { hidden: true })
      .allowUnknownOption()
      .allowExcessArguments()
      .action(() => program.error(`error: Ironherd calls this "${ours}". Run: ironherd ${ours} -f PATH`));
}
