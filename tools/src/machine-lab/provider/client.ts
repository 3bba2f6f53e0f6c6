// The lab's service, as the provider sees it. Every call answers with all that the lab then holds.

import { type Context, ProviderError } from "@ironherd/core/provider";
import * as z from "zod";

export interface LabMachine {
  name: string;
  on: boolean;
  address: string;
  version: string;
  tags: Record<string, string | undefined>;
}

export interface Balancer {
  name: string;
  endpoint: string;
  members: string[];
}

export interface Inventory {
  lab: string;
  machines: LabMachine[];
  balancers: Balancer[];
}

export const launchRequest = z.object({
  version: z.string(),
  userData: z.base64(),
  tags: z.record(z.string().regex(/^\w+$/), z.string().regex(/^[\w.:-]+$/)),
});

const ID_PREFIX = "lab:///";
export const providerIDOf = (name: string) => ID_PREFIX + name;
export const nameIn = (providerID: string) => providerID.slice(ID_PREFIX.length);

export function clientFor({ host: { env, intercept }, signal }: Context) {
  // There is no default: outside the lab, its address could be someone else's.
  const url = env.MACHINE_LAB_URL;
  if (!url) throw new ProviderError("Unauthorized", "MACHINE_LAB_URL is not set: use tools/scripts/machine-lab run");

  async function call(method: string, path: string, body?: object): Promise<Inventory> {
    if (intercept && method !== "GET") {
      intercept({ action: method, detail: path });
      throw new ProviderError("InvalidSpec", "A dry run changes nothing in the lab");
    }
    const reply = await fetch(url + path, { method, body: JSON.stringify(body), signal });
    if (reply.ok) return (await reply.json()) as Inventory;
    throw new ProviderError("Transient", await reply.text());
  }
  return {
    inventory: () => call("GET", "/"),
    launch: (name: string, request: z.input<typeof launchRequest>) => call("PUT", `/machines/${name}`, request),
    destroy: (name: string) => call("DELETE", `/machines/${encodeURIComponent(name)}`),
    balance: (name: string) => call("PUT", `/balancers/${name}`),
    unbalance: (name: string) => call("DELETE", `/balancers/${name}`),
  };
}
