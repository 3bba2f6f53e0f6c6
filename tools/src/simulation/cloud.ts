// A cloud whose searches lag, with or without an idempotency key.

import { type Instance, ProviderError } from "@ironherd/core";
import { Kubelets } from "./kubelets.ts";
import { Networks } from "./networks.ts";
import { SLOWEST_CALL_MS } from "./process.ts";
import type { Site } from "./site.ts";
import type { World } from "./world.ts";

const LONGEST_LAG_MS = 8_000;
/** What its provider promises: by then a search shows whatever a request has made. */
export const SETTLE_MS = LONGEST_LAG_MS + 4 * SLOWEST_CALL_MS;

export interface Server {
  providerID: string;
  /** That of the object that it was made for. */
  name: string;
  identity: string | undefined;
  state: Instance["state"];
  /** Until then only some requests know of it. */
  settledAt: number;
  /** No request knows of it until after the settling time: the cloud breaks its provider's promise. */
  overdue: boolean;
  /** Somebody else's. */
  foreign: boolean;
  /** What it was given from a pool. */
  address?: string;
  /** It runs `kubeadm init`. */
  founds?: boolean;
  /** It ended without any manager's asking. */
  lost?: boolean;
}

export const isAlive = ({ state }: Server) => state === "pending" || state === "running";

export class Cloud {
  readonly hasKeys: boolean;
  readonly servers: Server[] = [];
  readonly networks: Networks;
  readonly kubelets: Kubelets;
  /** No server finishes booting meanwhile. */
  bootsHeld = false;
  onLaunch: (server: Server) => void = () => {};
  onTermination: (server: Server) => void = () => {};
  readonly #world: World;
  readonly #byKey = new Map<string, Server>();

  constructor(world: World, nodes: Site) {
    const times = { now: () => world.timeline.now, settlingTime: () => this.#settlingTime() };
    this.#world = world;
    this.hasKeys = world.random.chance(0.5);
    this.networks = new Networks(times, world.random.chance(0.5));
    this.kubelets = new Kubelets(world, nodes);
  }

  launch(request: {
    name: string;
    identity: string;
    key: string | undefined;
    address?: string;
    userData: Buffer;
    replyIsLost: boolean;
  }): Server {
    const { random, timeline, weather } = this.#world;
    const { name, identity, key, address, userData, replyIsLost } = request;
    const earlier = this.hasKeys && key !== undefined ? this.#byKey.get(key) : undefined;
    if (earlier) return earlier;
    if (weather.strikes("noCapacity")) throw new ProviderError("NoCapacity", "the zone is full");

    const overdue = !this.hasKeys && replyIsLost && weather.strikes("overdueSearch");
    const settledAt = overdue ? timeline.now + 2 * SETTLE_MS : this.#settlingTime();
    const founds = userData.includes("kubeadm init");
    const server = this.#add({ name, identity, state: "pending", settledAt, overdue, founds, address, foreign: false });
    if (key !== undefined) this.#byKey.set(key, server);
    this.onLaunch(server);
    timeline.after(random.between(1, 4_000), () => this.#boot(server));
    return server;
  }

  plantForeign(name: string, identity: string | undefined): Server {
    return this.#add({ name, identity, state: "running", settledAt: 0, overdue: false, foreign: true });
  }

  search(matches: (server: Server) => boolean): Server[] {
    // Like EC2, the one with keys goes on showing what has ended. Like Nova, the other forgets it.
    return this.servers.filter(
      (server) => matches(server) && this.#knows(server) && (this.hasKeys || server.state !== "terminated"),
    );
  }

  /** A request that does not know of the server yet answers "not found", which is no error. */
  terminate(providerID: string): void {
    const { random, timeline } = this.#world;
    const server = this.servers.find((one) => one.providerID === providerID);
    if (!server || !isAlive(server) || !this.#knows(server)) return;
    this.onTermination(server);
    this.#become(server, "terminating");
    timeline.after(random.between(1, 3_000), () => this.#become(server, "terminated"));
  }

  /** Its host has died. */
  lose(server: Server): void {
    server.lost = true;
    this.#become(server, "terminated");
    this.kubelets.fail(server.providerID, Infinity);
  }

  #settlingTime(): number {
    const { random, timeline, weather } = this.#world;
    return timeline.now + (weather.strikes("staleSearch") ? random.between(1, LONGEST_LAG_MS) : 0);
  }

  #knows({ settledAt, overdue }: Server): boolean {
    const { random, timeline } = this.#world;
    return timeline.now >= settledAt || (!overdue && random.chance(0.4));
  }

  #add(fields: Omit<Server, "providerID">): Server {
    const server = { ...fields, providerID: `simulated:///i-${this.servers.length + 1}` };
    this.servers.push(server);
    this.#world.timeline.note("cloud", `${server.providerID} is made for ${server.name} (${server.identity})`);
    return server;
  }

  #become(server: Server, state: Server["state"]): void {
    server.state = state;
    this.#world.timeline.note("cloud", `${server.providerID} is ${state}`);
  }

  #boot(server: Server): void {
    if (server.state !== "pending") return;
    if (this.bootsHeld)
      return void this.#world.timeline.after(this.#world.random.between(2_000, 6_000), () => this.#boot(server));
    this.#become(server, "running");
    this.kubelets.join(server.providerID);
  }
}
