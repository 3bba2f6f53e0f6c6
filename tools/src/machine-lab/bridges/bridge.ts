// A bridge keeps the lab's machines and balancers as a cloud's records say.

import { setTimeout as pause } from "node:timers/promises";
import { createMachine, listBalancers, listMachines, machineLab, type MachineRequest } from "../lab.ts";

export interface Bridge {
  /** Leaves the machines as they are. It rejects if a step has failed, which also ends the bridge. */
  stop(): Promise<void>;
}

const INTERVAL_MS = 500;

export function repeat(step: () => Promise<void>): Bridge {
  let running = true;
  const ended = (async () => {
    for (; running; await pause(INTERVAL_MS)) await step();
    // So that what was deleted just before is gone too.
    await step();
  })();
  ended.catch((error: unknown) => console.error("The bridge has stopped:", error));
  return { stop: () => ((running = false), ended) };
}

export interface Records {
  /** By name. What a machine boots from is asked for once. */
  machines: Map<string, () => Promise<Omit<MachineRequest, "name">>>;
  /** A member is a machine's name, and perhaps `:PORT`. */
  balancers: { name: string; endpoint: string; members: string[] }[];
}

/** For a cloud whose instances run from their creation to their deletion. It takes the whole lab for its own. */
export const mirror = (read: () => Promise<Records>) =>
  repeat(async () => {
    const wanted = await read();
    const present = (await listMachines()).map(({ name }) => name);
    for (const name of present) if (!wanted.machines.has(name)) await machineLab("destroy", name);
    for (const [name, describe] of wanted.machines) {
      if (present.includes(name)) continue;
      await createMachine({ name, ...(await describe()) });
      await machineLab("on", name);
    }
    for (const { name } of await listBalancers())
      if (!wanted.balancers.some((balancer) => balancer.name === name)) await machineLab("unbalance", name);
    for (const { name, endpoint, members } of wanted.balancers)
      await machineLab("balance", name, "-l", endpoint, ...members);
  });
