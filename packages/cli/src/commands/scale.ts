import { type Goal, scalePool } from "@ironherd/core/engine";
import { CommandContext } from "../context.ts";
import { note, resultPrinter } from "../output/data.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

interface Options extends WaitOptions {
  replicas: number;
  waitFor: Goal["stage"];
}

export default async function scale(options: Options, first: string, second?: string): Promise<void> {
  const waitFor = waiter(options);
  await CommandContext.with(options, async (context) => {
    note(`Target: ${context.location}`);
    const target = await context.find(first, second);
    const { kind, metadata } = await scalePool(context.store, target, options.replicas);
    resultPrinter(options)(`${kind}/${metadata.name} scaled to ${options.replicas}`);
    if (target.pause) note(`No machine changes yet. ${target.pause}.`);
    if (target.cluster && target.hold?.reason !== "Paused")
      await waitFor(context, [target.cluster], { stage: options.waitFor, pool: { kind, name: metadata.name } });
  });
}
