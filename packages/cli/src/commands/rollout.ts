import { clustersUsing, rolloutHistory, steerRollout, type Target, undoPatch, valueAt } from "@ironherd/core/engine";
import { InputError } from "@ironherd/core/provider";
import { changeObject, type ChangeOptions, signature } from "../changing.ts";
import { CommandContext } from "../context.ts";
import { isData, note, print, printData, renderTable, resultPrinter } from "../output/data.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

const DONE = { pause: "paused", resume: "resumed", restart: "restarted" };

interface Options extends WaitOptions, ChangeOptions {
  toRevision?: number;
}

async function history(context: CommandContext, target: Target): Promise<void> {
  const { output } = context.options;
  const revisions = await rolloutHistory(context.engine, target);
  if (isData(output)) return printData(revisions, output);
  const rows = revisions.map(({ revision, replicas, current, spec }) => {
    const at = (...path: string[]) => valueAt(spec, path) as string | undefined;
    const bootstrap = at("bootstrap", "configRef", "name") ?? at("bootstrap", "dataSecretName");
    return [
      `${revision}${current ? " (current)" : ""}`,
      `${replicas}`,
      at("version"),
      at("infrastructureRef", "name"),
      bootstrap,
    ].map((cell) => cell ?? "");
  });
  print(renderTable([["REVISION", "MACHINES", "VERSION", "INFRASTRUCTURE", "BOOTSTRAP"], ...rows]));
}

async function undo(context: CommandContext, options: Options, target: Target): Promise<void> {
  const patch = undoPatch(target, await rolloutHistory(context.engine, target), options.toRevision);
  await changeObject(context, options, target, patch, {
    done: "rolled back",
    unchanged: "skipped rollback: it has that revision",
  });
  note('"rollout status" sees it through. Change the manifest too, or the next "up" rolls forward again.');
}

export default async function rollout(
  options: Options,
  action: keyof typeof DONE | "status" | "history" | "undo",
  first: string,
  second?: string,
): Promise<void> {
  const waitFor = waiter({ ...options, wait: true });
  const printResult = resultPrinter(options);
  if (options.toRevision !== undefined && action !== "undo") throw new InputError("--to-revision goes with undo");
  await CommandContext.with(options, async (context) => {
    note(`Target: ${context.location}`);
    const target = await context.find(first, second);
    const { kind, metadata } = target.object;
    const title = `${kind}/${metadata.name}`;
    if (action === "history") return history(context, target);
    if (action === "undo") return undo(context, options, target);
    if (action !== "status") {
      await steerRollout(context.store, target, action, Date.now(), signature());
      if (target.pause) note(`No machine changes yet. ${target.pause}.`);
      return printResult(`${title} ${DONE[action]}${action === "pause" ? "" : '; "rollout status" sees it through'}`);
    }

    if (target.hooks?.role === "class") {
      const clusters = await clustersUsing(context.store, context.registry, target.object);
      const held = (await waitFor(context, clusters, { stage: "ready" })).find(({ reason }) => reason);
      if (held) throw new Error(`${title} has not rolled out to Cluster ${held.name}: ${held.reason}`);
      return printResult(`${title} has rolled out to ${clusters.length} cluster${clusters.length === 1 ? "" : "s"}`);
    }
    if (!target.kind.scalable || kind === "MachineSet" || !target.cluster)
      throw new InputError(`a ${kind} has no rollout`);
    if (target.hold?.reason === "Paused") throw new Error(`${title} is not rolling out. ${target.pause}`);
    const [tree] = await waitFor(context, [target.cluster], { stage: "ready", pool: { kind, name: metadata.name } });
    const held = tree?.children.find((child) => child.kind === kind && child.name === metadata.name)?.reason;
    if (held) throw new Error(`${title} has not rolled out: ${held}`);
    printResult(`${title} has rolled out`);
  });
}
