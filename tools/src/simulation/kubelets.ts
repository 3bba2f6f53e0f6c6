// What the servers say of themselves in the workload cluster.

import { Node } from "@ironherd/core";
import type { Site } from "./site.ts";
import type { World } from "./world.ts";

/** A Node was not Ready from one time until another. */
interface Outage {
  from: number;
  until: number;
}

export class Kubelets {
  readonly #world: World;
  readonly #nodes: Site;
  readonly #outages = new Map<string, Outage[]>();

  constructor(world: World, nodes: Site) {
    this.#world = world;
    this.#nodes = nodes;
  }

  join(providerID: string): void {
    const node = { metadata: { name: nodeNameOf(providerID) }, spec: { providerID }, status: this.#status("True") };
    void this.#nodes.write("kubelet", (store) => store.create(Node, node));
  }

  /** Of a Node that is Ready. */
  fail(providerID: string, forMs: number): void {
    const { timeline } = this.#world;
    const outages = this.#outages.get(providerID) ?? [];
    if (outages.some(({ until }) => until >= timeline.now)) return;
    this.#outages.set(providerID, [...outages, { from: timeline.now, until: timeline.now + forMs }]);
    this.#report(providerID, "False");
    if (forMs < Infinity) timeline.after(forMs, () => this.#report(providerID, "True"));
  }

  /** So far. Undefined for a Node that has always been Ready. */
  longestOutageMs(providerID: string): number | undefined {
    const lengths = this.#outages
      .get(providerID)
      ?.map(({ from, until }) => Math.min(until, this.#world.timeline.now) - from);
    return lengths && Math.max(...lengths);
  }

  #report(providerID: string, ready: "True" | "False"): void {
    const name = nodeNameOf(providerID);
    const patch = { status: this.#status(ready) };
    if (!this.#nodes.get(Node, name)) return;
    void this.#nodes.write("kubelet", (store) => store.patch(Node, { name }, patch, { subresource: "status" }));
  }

  #status(status: "True" | "False") {
    const lastTransitionTime = new Date(this.#world.timeline.now).toISOString();
    return { conditions: [{ type: "Ready", status, reason: "Kubelet", lastTransitionTime }] };
  }
}

const nodeNameOf = (providerID: string) => providerID.split("/").at(-1)!;
