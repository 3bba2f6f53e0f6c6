// A cloud whose searches lag, with or without an idempotency key.

import { type Instance, ProviderError } from "@ironherd/core";
import type { Batch, BatchSlot } from "@ironherd/core/provider";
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
  /** Until then no request knows of it. */
  hiddenUntil?: number;
  slot?: BatchSlot;
  /** A batch has launched it, and no search shows its identity yet. */
  untagged?: boolean;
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
  /** The name of the object whose bootstrap data is stored under each identity. */
  readonly staged = new Map<string, string>();
  readonly #byKey = new Map<string, Server>();
  readonly #batches = new Map<string, { members: string; servers: Server[] }>();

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
    const { weather } = this.#world;
    const { name, identity, key, address, userData, replyIsLost } = request;
    const earlier = this.hasKeys && key !== undefined ? this.#byKey.get(key) : undefined;
    if (earlier) return earlier;
    if (weather.strikes("noCapacity")) throw new ProviderError("NoCapacity", "the zone is full");

    const server = this.#start({ name, identity, address, founds: userData.includes("kubeadm init") }, replyIsLost);
    if (key !== undefined) this.#byKey.set(key, server);
    return server;
  }

  /** As EC2 does, it may launch fewer than it is asked for. Each server boots from the data that is staged for its slot. */
  launchBatch({ token, identities }: Batch, key: string | undefined, replyIsLost: boolean): Server[] {
    const { random, weather } = this.#world;
    const members = identities.join();
    const earlier = this.hasKeys && key !== undefined ? this.#batches.get(key) : undefined;
    if (earlier && earlier.members !== members)
      this.#world.violate("own data", `${token} is repeated with other members`);
    if (earlier) return earlier.servers;
    if (weather.strikes("noCapacity")) throw new ProviderError("NoCapacity", "the zone is full");
    const count = weather.strikes("partialBatch") ? random.between(1, identities.length - 1) : identities.length;
    const servers = identities.slice(0, count).map((identity, index) => {
      const name = this.staged.get(identity);
      if (!name) this.#world.violate("own data", `slot ${index} of ${token} is launched without its data`);
      return this.#start({ name: name ?? "", identity, slot: { token, index }, untagged: true }, replyIsLost);
    });
    if (key !== undefined) this.#batches.set(key, { members, servers });
    if (!weather.strikes("hiddenBatch")) return servers;
    for (const server of servers) server.hiddenUntil = this.#world.timeline.now + LONGEST_LAG_MS;
    throw new Error("the cloud's reply was lost");
  }

  /** An object that has lost its record adopts its server under a new identity. */
  tag(providerID: string, name: string, identity: string): void {
    const [server] = this.search((one) => one.providerID === providerID);
    if (!server) throw new ProviderError("InvalidSpec", `${providerID} does not exist`);
    if (server.name !== name) this.#world.violate("own data", `${providerID} is tagged for another machine`);
    Object.assign(server, { identity, untagged: false });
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

  #start(fields: Pick<Server, "name" | "identity"> & Partial<Server>, replyIsLost: boolean): Server {
    const { random, timeline, weather } = this.#world;
    const overdue = !this.hasKeys && replyIsLost && weather.strikes("overdueSearch");
    const settledAt = overdue ? timeline.now + 2 * SETTLE_MS : this.#settlingTime();
    const server = this.#add({ ...fields, state: "pending", settledAt, overdue, foreign: false });
    this.onLaunch(server);
    timeline.after(random.between(1, 4_000), () => this.#boot(server));
    return server;
  }

  #settlingTime(): number {
    const { random, timeline, weather } = this.#world;
    return timeline.now + (weather.strikes("staleSearch") ? random.between(1, LONGEST_LAG_MS) : 0);
  }

  #knows({ settledAt, overdue, hiddenUntil = 0 }: Server): boolean {
    const { random, timeline } = this.#world;
    if (timeline.now < hiddenUntil) return false;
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
