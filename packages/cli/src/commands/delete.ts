import { findDeclared, findObject, keyOf, previewDeletion, type Target } from "@ironherd/core/engine";
import { InputError } from "@ironherd/core/provider";
import { deleteTarget } from "../changing.ts";
import { confirm } from "../confirm.ts";
import { CommandContext } from "../context.ts";
import { type InputOptions, readFiles } from "../input.ts";
import { note, resultPrinter } from "../output/data.ts";
import { timeoutOf, type WaitOptions } from "../waiting.ts";

interface Options extends WaitOptions, Partial<InputOptions> {
  yes?: boolean;
  dryRun?: boolean;
}

const titleOf = ({ object }: Target) => `${object.kind}/${object.metadata.name}`;

async function targetsOf(
  context: CommandContext,
  options: Options,
  first?: string,
  second?: string,
): Promise<Target[]> {
  const { filename, namespace } = options;
  if (!filename === (first === undefined)) throw new InputError("say what to delete: either KIND NAME, or -f PATH");
  if (!filename) return [await context.find(first!, second)];
  const { targets, absent } = await findDeclared(context.engine, await readFiles({ ...options, filename }), namespace);
  for (const title of absent) note(`${title} does not exist`);
  const isNamespace = ({ kind }: Target) => kind.kind === "Namespace";
  for (const target of targets.filter(isNamespace))
    note(`${titleOf(target)} is left, since it may hold other clusters`);
  return targets.filter((target) => !isNamespace(target));
}

/** Warns of each template that something else still uses, and returns the Machines that would go. */
async function preview(context: CommandContext, targets: readonly Target[]): Promise<string[]> {
  const machines = new Set<string>();
  const going = new Set(targets.map(({ object }) => `${object.kind} ${keyOf(object.metadata)}`));
  const takesCluster = targets.some(({ hooks }) => hooks?.role === "cluster");
  for (const target of targets) {
    const found = await previewDeletion(context.engine, target);
    const users = found.users.filter(
      (user) => !going.has(user) && !(user.startsWith("MachineSet ") && (takesCluster || found.users.length > 1)),
    );
    if (users.length > 0)
      note(
        `warning: ${titleOf(target)} is in use by ${users.join(", ")}. Without it, no Machine can be added or replaced there.`,
      );
    for (const name of found.machines) machines.add(name);
  }
  return [...machines];
}

export default async function remove(options: Options, first?: string, second?: string): Promise<void> {
  timeoutOf(options);
  await CommandContext.with(options, async (context) => {
    note(`Target: ${context.location}`);
    const targets = await targetsOf(context, options, first, second);
    const held = targets.find(({ pause }) => pause);
    if (held) throw new Error(`${held.object.kind} ${keyOf(held.object.metadata)} was not deleted. ${held.pause}`);
    const machines = await preview(context, targets);
    if (options.dryRun) {
      for (const target of targets) resultPrinter(options)(`${titleOf(target)} would be deleted`);
      if (machines.length > 0)
        resultPrinter(options)([`These ${machines.length} would lose their instances:`, ...machines].join("\n  "));
      return;
    }
    const subject = targets.length === 1 ? titleOf(targets[0]!) : `${targets.length} objects`;
    const withMachines = targets.some(({ cluster }) => cluster)
      ? ` and every machine that ${targets.length === 1 ? "it has" : "they have"}`
      : "";
    if (!options.yes && targets.length > 0) await confirm(`Delete ${subject}${withMachines}?`);

    let isUnfinished = false;
    for (const { kind, object } of targets) {
      // A cluster's deletion takes most of the others with it.
      const target = await findObject(context.store, kind, object.metadata, context.registry);
      if (target?.object.metadata.uid !== object.metadata.uid)
        resultPrinter(options)(`${object.kind}/${object.metadata.name} deleted`);
      else if (isUnfinished && kind.kind !== "Machine" && !["cluster", "pool"].includes(target.hooks?.role ?? ""))
        note(`${titleOf(target)} is left for now, since a deletion may need it. Run this again later.`);
      else if (!(await deleteTarget(context, options, target))) isUnfinished = true;
    }
  });
}
