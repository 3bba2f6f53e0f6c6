// What a careless operator does with kubectl.

import {
  Cluster,
  ConfigMap,
  isDeleting,
  type KubeObject,
  Machine,
  MachineDeployment,
  MachineSet,
  Namespace,
  type ResourceType,
} from "@ironherd/core";
import { InClusterIPPool } from "@ironherd/core/provider";
import { SimulatedCluster, SimulatedMachine } from "@ironherd/core/testing";
import { KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import type { Cast } from "./cast.ts";
import { isCertificate } from "./control-plane.ts";
import { remains, until } from "./expectations.ts";
import { replace, strip, STRIPPABLE } from "./kubectl.ts";
import type { Draft } from "./manifests.ts";
import { type Site, USER } from "./site.ts";

const isAmong = (types: readonly ResourceType[], { kind }: { kind: string }) =>
  types.some((type) => type.kind === kind);

/** Of one kind at a time, or the many Machines would crowd out the one Cluster. */
function pickObject({ world: { random } }: Cast, objects: readonly KubeObject[]): KubeObject | undefined {
  const kind = random.pick([...new Set(objects.map((object) => object.kind))]);
  return random.pick(objects.filter((object) => object.kind === kind));
}

/** Ironherd's own records are in ConfigMaps, and whoever edits those is past carelessness. */
const editable = (site: Site) =>
  site
    .everything()
    .filter((object) => !isAmong([Namespace, ConfigMap], object) && !/^(Lease|Event)$/.test(object.kind));

/** What the author of a hand-written Machine would have in a file. */
function manifestOf(site: Site, object: KubeObject): Draft {
  const first = site.historyOf(object).changes.find((change) => change.object.metadata.uid === object.metadata.uid)!;
  const { metadata, spec } = first.object as KubeObject & { spec: unknown };
  return { metadata: { namespace: metadata.namespace, name: metadata.name, labels: metadata.labels }, spec };
}

/** One object, or as some GitOps settings do, all that was declared. */
export async function replaceObjects(cast: Cast, site = cast.user.home): Promise<void> {
  const { world, user } = cast;
  const machine = pickObject(cast, [...site.all(Machine), ...site.all(SimulatedMachine)]);
  if (machine && world.random.chance(0.2)) return replace(world, site, machine, manifestOf(site, machine));
  const share = world.random.pick([0.3, 1]);
  for (const [type, draft] of user.manifests) {
    const present = site.get(type, draft.metadata.name);
    if (present && world.random.chance(share)) await replace(world, site, present, draft);
  }
}

export async function stripObjects(cast: Cast, site = cast.user.home): Promise<void> {
  const { world } = cast;
  for (let left = world.random.between(1, 4); left > 0; left--) {
    const object = pickObject(cast, editable(site));
    if (object) await strip(world, site, object, world.random.pick(STRIPPABLE));
    if (world.random.chance(0.5)) await world.timeline.sleep(world.random.between(1, 500));
  }
}

const OWNERS = [Cluster, SimulatedCluster, KubeadmControlPlane, MachineDeployment, InClusterIPPool] as ResourceType[];

/** A Secret, a template or a health check, or a MachineSet, which its deployment makes again. */
export async function recreateObject(cast: Cast): Promise<void> {
  const { world, user } = cast;
  const { style, random, timeline } = world;
  const set = random.pick(user.home.all(MachineSet));
  if (set && random.chance(0.3))
    return void (await user.home.write(USER, (store) => store.delete(MachineSet, set.metadata)));
  const plain = user.manifests.filter(([type]) => !isAmong([...OWNERS, Namespace, style.root, style.pool], type));
  // The manager would make a missing certificate itself, on a thread that simulated time does not wait for.
  const [type, draft] = random.pick(plain.filter(([, one]) => !isCertificate(one))) ?? [];
  if (!type || !draft) return;
  await user.home.write(USER, (store) => store.delete(type, draft.metadata));
  await timeline.sleep(random.between(1, 10_000));
  await user.declareWhatIsMissing();
}

export async function recreateCluster(cast: Cast): Promise<void> {
  await cast.user.deleteCluster();
  await until(cast, remains);
  await cast.user.declareWhatIsMissing();
}

const FORCEABLE = [Machine, SimulatedMachine, MachineSet, SimulatedCluster, Cluster] as ResourceType[];

async function force({ world, user: { home } }: Cast, object: KubeObject): Promise<void> {
  await strip(world, home, object, "finalizers");
  await home.write(USER, (store) => store.delete(home.typeOf(object), object.metadata));
}

/** Takes the finalizers off an object, and deletes it before any manager can put them back. */
export async function forceDelete(cast: Cast): Promise<void> {
  const { world, user } = cast;
  const kinds = world.random.chance(0.25) && world.style.root === Cluster ? FORCEABLE : FORCEABLE.slice(0, 3);
  const object = pickObject(
    cast,
    kinds.flatMap((type) => user.home.all(type)),
  );
  if (object) await force(cast, object);
}

/** As one does when a deletion seems stuck. */
export async function hurryDeletion(cast: Cast): Promise<void> {
  const { world, user } = cast;
  await world.timeline.sleep(world.random.between(1, 5_000));
  const object = pickObject(cast, FORCEABLE.flatMap((type) => user.home.all(type)).filter(isDeleting));
  if (object) await force(cast, object);
}
