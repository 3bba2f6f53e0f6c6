import { type Goal, scalePool } from "@ironherd/core/engine";
import { Session } from "../context.ts";
import { note, teller } from "../output/data.ts";
import { waiter, type WaitOptions } from "../waiting.ts";

interface Options extends WaitOptions {
  replicas: number;
  waitFor: Goal["stage"];
}

export default async function scale(options: Options, first: string, second?: string): Promise<void> {
  const waitFor = waiter(options);
  await Session.with(options, async (session) => {
    note(`Target: ${session.location}`);
    const target = await session.find(first, second);
    const { kind, metadata } = await scalePool(session.store, target, options.replicas);
    teller(options)(`${kind}/${metadata.name} scaled to ${options.replicas}`);
    if (target.pause) note(`No machine changes yet. ${target.pause}.`);
    if (target.cluster && target.hold?.reason !== "Paused")
      await waitFor(session, [target.cluster], { stage: options.waitFor, pool: { kind, name: metadata.name } });
  });
}
