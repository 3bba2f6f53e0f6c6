// The steps that the commands which change or delete single objects share.

import { hostname, userInfo } from "node:os";
import {
  deleteObject,
  formatFinding,
  isManagerRunning,
  planInFull,
  prepareChange,
  qualifiedKind,
  type Target,
  timestamp,
  typeOf,
  valueAt,
} from "@ironherd/core/engine";
import {
  differences,
  type Fields,
  InputError,
  type KubeObject,
  messageOf,
  parseYamlDocument,
} from "@ironherd/core/provider";
import { canAsk, confirm } from "./confirm.ts";
import { CommandContext, type GlobalOptions } from "./context.ts";
import { isData, note, print, printData, resultPrinter } from "./output/data.ts";
import { removesAnything, renderFullPlan } from "./output/full-plan.ts";
import { waiter, type WaitOptions } from "./waiting.ts";

export interface ChangeOptions extends GlobalOptions {
  yes?: boolean;
  dryRun?: boolean;
}

/** `machine.cluster.x-k8s.io/web-1`, as kubectl names an object. */
export const resourceName = (object: KubeObject) =>
  `${qualifiedKind(typeOf(object)).toLowerCase()}/${object.metadata.name}`;

/** For the record of who has paused something. */
export const signature = () => `${process.env.USER ?? userInfo().username}@${hostname()} at ${timestamp(Date.now())}`;

/** Checks a merge patch, shows what it does to machines and infrastructure, and stores it. */
export async function changeObject(
  context: CommandContext,
  options: ChangeOptions,
  target: Target,
  patch: Fields,
  verbs: { done: string; unchanged: string },
): Promise<void> {
  const { output, dryRun, yes } = options;
  const prepared = await prepareChange(context.engine, target, patch);
  for (const warning of prepared.warnings) note(`warning: ${formatFinding(warning)}`);
  const { before, after } = prepared.changes[0]!;
  const isChanged = differences(before, after, "").length > 0;
  if (differences(valueAt(before, ["spec"]), after.spec, "spec").length > 0) {
    const plan = await planInFull(prepared, { ...context.engine, partial: true });
    if (dryRun || removesAnything(plan)) note(renderFullPlan(plan));
    if (removesAnything(plan) && !dryRun && !yes && canAsk()) await confirm("Make this change?");
  }
  const stored =
    isChanged && !dryRun
      ? await context.store.patch(target.kind, target.object.metadata, patch, { strict: true })
      : after;
  if (isData(output)) await printData(stored, output);
  else print(`${resourceName(target.object)} ${isChanged ? verbs.done : verbs.unchanged}${dryRun ? " (dry run)" : ""}`);
}

/** These commands return at once, so without a manager nothing follows from them. */
export async function noteIdleStore({ store, namespace }: CommandContext): Promise<void> {
  if ((await isManagerRunning(store, namespace, Date.now())) === false)
    note('No manager is running, so this takes effect with the next command that waits, or with "ironherd run".');
}

/** Returns whether the object is gone. */
export async function deleteTarget(context: CommandContext, options: WaitOptions, target: Target): Promise<boolean> {
  const { object, cluster } = target;
  const held = await deleteObject(context.store, target, context.registry);
  if (held) await waiter(options)(context, cluster ? [cluster] : [], { gone: object });
  const isGone = !held || options.wait;
  resultPrinter(options)(`${object.kind}/${object.metadata.name} ${isGone ? "deleted" : "is being deleted"}`);
  return isGone;
}

/** Reads one YAML or JSON document as kubectl does. */
export function parseEdit(text: string, subject: string): unknown {
  try {
    return parseYamlDocument(text, "kubectl", Infinity);
  } catch (error) {
    throw new InputError(`${subject} cannot be read: ${messageOf(error)}`);
  }
}
