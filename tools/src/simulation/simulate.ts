import { setImmediate } from "node:timers/promises";
import { messageOf, Namespace, openEmbeddedStore, type Store } from "@ironherd/core";
import type { Action } from "./actions.ts";
import { governed } from "./ambient.ts";
import { Cloud } from "./cloud.ts";
import { KUBEADM } from "./control-plane.ts";
import { Invariants } from "./invariants.ts";
import { Managers, type Stage } from "./managers.ts";
import { HOSTED, PLAIN } from "./manifests.ts";
import { Random } from "./random.ts";
import { Site } from "./site.ts";
import { Story } from "./story.ts";
import { Timeline } from "./timeline.ts";
import { User } from "./user.ts";
import { Weather } from "./weather.ts";
import type { Violation, World } from "./world.ts";

export interface Run {
  violation: Violation | undefined;
  trace: readonly string[];
  steps: number;
  cloudHasKeys: boolean;
  style: string;
  instances: number;
  actions: readonly Action[];
  faults: Weather["struck"];
}

/** Of simulated time. The longest backoff is one minute. */
const PATIENCE_MS = 20 * 60_000;

async function openSite(world: World, name: string, remote: boolean, opened: Store[]): Promise<Site> {
  const site = new Site(world, name, await openEmbeddedStore(undefined, { now: () => world.timeline.now }), remote);
  opened.push(site.store);
  await site.write("setup", (store) => store.create(Namespace, { metadata: { name: "kube-system" } }));
  return site;
}

async function prepare(world: World, opened: Store[]) {
  const { random } = world;
  const east = await openSite(world, "east", random.chance(0.4), opened);
  const west = await openSite(world, "west", random.chance(0.4), opened);
  const nodes = await openSite(world, "workload", true, opened);
  const cloud = new Cloud(world, nodes);
  const invariants = new Invariants(world, cloud, [east, west]);
  const stage: Stage = {
    world,
    cloud,
    nodes,
    onAct: (process, site, what) => invariants.acts(process, site, what, managersAt(site).running),
  };
  const managers = new Map([east, west].map((site) => [site, new Managers(stage, site)]));
  const managersAt = (site: Site) => managers.get(site)!;
  return { cloud, story: new Story({ ...stage, managersAt, user: new User(stage, east, west) }) };
}

/** Takes over this process's chance and timers while it runs, so only one can run at a time. */
export async function simulate(seed: number): Promise<Run> {
  const random = new Random(seed);
  const timeline = new Timeline();
  const weather = new Weather(random);
  const opened: Store[] = [];
  let violation: Violation | undefined;
  const world: World = {
    random,
    timeline,
    weather,
    style: random.pick([PLAIN, PLAIN, HOSTED, KUBEADM]),
    violate(invariant, detail) {
      timeline.note("VIOLATION", `${invariant}: ${detail}`);
      violation ??= { invariant, detail };
    },
  };
  const onUnhandled = (error: unknown) => world.violate("no unhandled error", messageOf(error));
  process.on("unhandledRejection", onUnhandled);

  const { cloud, story } = await governed(random, timeline, async () => {
    const prepared = await prepare(world, opened);
    let told = false;
    timeline.note("weather", [...weather.faults].join(", "));
    timeline.note("cloud", prepared.cloud.hasKeys ? "has idempotency keys" : "has no idempotency keys");
    timeline.after(PATIENCE_MS, () => world.violate("convergence", `still waiting: ${prepared.story.awaited}`));
    void prepared.story.tell().then(() => (told = true), onUnhandled);
    await timeline.runWhile(() => !told && !violation);
    return prepared;
  });
  for (const store of opened) await store.close();
  // Node tells of unhandled rejections only between turns of its own event loop.
  await setImmediate();
  process.off("unhandledRejection", onUnhandled);

  return {
    violation,
    trace: timeline.trace,
    steps: timeline.steps,
    cloudHasKeys: cloud.hasKeys,
    style: world.style.name,
    instances: cloud.servers.length,
    actions: story.actions,
    faults: weather.struck,
  };
}
