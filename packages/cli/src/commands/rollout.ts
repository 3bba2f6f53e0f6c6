import { clustersUsing, steerRollout } from "@ironherd/core/engine";
import { InputError } from "@ironherd/core/provider";
import { CommandContext } from "../context.ts";
import { note, resultPrinter } from "../output/data.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

const DONE = { pause: "paused", resume: "resumed", restart: "restarted" };

export default async function rollout(
  options: WaitOptions,
  action: keyof typeof DONE | "status",
  first: string,
  second?: string,
): Promise<void> {
  const waitFor = waiter({ ...options, wait: true });
  const printResult = resultPrinter(options);
  await CommandContext.with(options, async (context) => {
    note(`Target: ${context.location}`);
    const target = await context.find(first, second);
    const { kind, metadata } = target.object;
    const title = `${kind}/${metadata.name}`;
    if (action !== "status") {
      await steerRollout(context.store, target, action);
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
