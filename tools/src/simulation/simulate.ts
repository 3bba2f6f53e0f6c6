import { setImmediate } from "node:timers/promises";
import { messageOf, Namespace, openEmbeddedStore, type Store } from "@ironherd/core";
import type { Action } from "./actions.ts";
import { governed } from "./ambient.ts";
import { Cloud } from "./cloud.ts";
import { KUBEADM } from "./control-plane.ts";
import { Invariants } from "./invariants.ts";
import { Managers, type Stage } from "./managers.ts";
import { ADDRESSED, HOSTED, PLAIN } from "./manifests.ts";
import type { Plans } from "./plans.ts";
import { Random } from "./random.ts";
import { Site } from "./site.ts";
import { Sites } from "./sites.ts";
import { MOST_ACTIONS, Story } from "./story.ts";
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
  /** How many of them were launched in a batch. */
  batched: number;
  actions: readonly Action[];
  faults: Weather["struck"];
  plans: Plans["counts"];
}

async function openSite(world: World, name: string, remote: boolean, opened: Store[]): Promise<Site> {
  const site = new Site(world, name, await openEmbeddedStore(undefined, { now: () => world.timeline.now }), remote);
  opened.push(site.store);
  await site.write("setup", (store) => store.create(Namespace, { metadata: { name: "kube-system" } }));
  return site;
}

async function prepare(world: World, opened: Store[]) {
  const { random } = world;
  const all: Site[] = [];
  for (const name of ["east", "west", ...Array.from({ length: MOST_ACTIONS }, (_, index) => `spare${index + 1}`)])
    all.push(await openSite(world, name, random.chance(0.4), opened));
  const managersAt = (site: Site) => managers.get(site)!;
  const sites = new Sites(all, managersAt);
  const nodes = await openSite(world, "workload", true, opened);
  const cloud = new Cloud(world, nodes);
  const invariants = new Invariants(world, cloud, sites);
  for (const site of all) site.onEdit = (edit) => invariants.edited(edit);
  const stage: Stage = {
    world,
    cloud,
    nodes,
    onAct: (process, site, what) => invariants.acts(process, site, what, managersAt(site).running),
  };
  const managers = new Map<Site, Managers>(all.map((site) => [site, new Managers(stage, site)]));
  const user = new User(stage, all[0]!, all[1]!);
  return { cloud, plans: invariants.plans, story: new Story({ ...stage, sites, invariants, managersAt, user }) };
}

/** Takes over this process's chance and timers while it runs, so only one can run at a time. */
export async function simulate(seed: number, menu?: readonly Action[]): Promise<Run> {
  const random = new Random(seed);
  const timeline = new Timeline();
  const weather = new Weather(random);
  const opened: Store[] = [];
  let violation: Violation | undefined;
  const world: World = {
    random,
    timeline,
    weather,
    style: random.pick([PLAIN, ADDRESSED, HOSTED, KUBEADM]),
    violate(invariant, detail) {
      timeline.note("VIOLATION", `${invariant}: ${detail}`);
      violation ??= { invariant, detail };
    },
  };
  const onUnhandled = (error: unknown) => world.violate("no unhandled error", messageOf(error));
  process.on("unhandledRejection", onUnhandled);

  const { cloud, plans, story } = await governed(random, timeline, async () => {
    const prepared = await prepare(world, opened);
    let told = false;
    timeline.note("weather", [...weather.faults].join(", "));
    timeline.note("cloud", prepared.cloud.hasKeys ? "has idempotency keys" : "has no idempotency keys");
    void prepared.story.tell(menu).then(() => (told = true), onUnhandled);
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
    batched: cloud.servers.filter(({ slot }) => slot).length,
    actions: story.actions,
    faults: weather.struck,
    plans: plans.counts,
  };
}
