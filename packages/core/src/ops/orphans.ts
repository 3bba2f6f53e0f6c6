// Compares objects, cloud and Nodes. It only reports: after a move, another manager's live machines look the same.

import { uniqueBy } from "../api/collections.ts";
import { conditionOf } from "../api/conditions.ts";
import type { ContractObject } from "../api/contract.ts";
import { messageOf } from "../api/errors.ts";
import type { Kind } from "../api/kind.ts";
import { Node } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { clusterNameOf } from "../api/kinds/core.ts";
import { MachinePool } from "../api/kinds/machine-pool.ts";
import { Machine } from "../api/kinds/machine.ts";
import { beside, keyOf, titleOf, typeOf } from "../api/meta.ts";
import type { ResourceType } from "../api/object.ts";
import { InstanceReason } from "../controllers/infra-machine/conditions.ts";
import { isInSlot, slotsOf } from "../controllers/infra-machine/slots.ts";
import { asInfraKind } from "../controllers/shared/infra-status.ts";
import { launchRecordOf } from "../controllers/shared/launch-record.ts";
import { accessTo } from "../controllers/shared/workload-access.ts";
import { type EngineOptions, environmentFor } from "../manager/engine.ts";
import { identityOf } from "../reconciler/identity.ts";
import { clusterFacts } from "../reconciler/pause.ts";
import { recovered } from "../reconciler/recovery.ts";
import { withTimeout } from "../runtime/clock.ts";
import type { ProviderEnvironment } from "../sdk/context.ts";
import type { Instance } from "../sdk/machine.ts";
import type { KindRegistry } from "../sdk/provider.ts";
import { ignoring } from "../store/errors.ts";
import { listAll, type Store } from "../store/store.ts";
import type { Prepared } from "./apply/prepare.ts";
import { type ClusterSnapshot, type Observer, observing } from "./describe/snapshot.ts";
import { storeWith } from "./plan/overlay-store.ts";

export interface Orphan {
  /** "Resource": anything else in a cloud, such as a network or a port. */
  kind: "Instance" | "Resource" | "Machine" | "Node" | "InfraMachine" | "InfraMachinePool" | "InfraCluster";
  name: string;
  /** As `namespace/name`. An instance may belong to a cluster that is gone, so it has none. */
  cluster?: string;
  problem: string;
}

export interface OrphanReport {
  orphans: Orphan[];
  /** What could not be checked, and why. There may be orphans there. */
  unchecked: string[];
}

interface Search {
  observer: Observer;
  registry: KindRegistry;
  host: ProviderEnvironment;
  signal: AbortSignal;
  scope: Scope;
}

/** "any" also reports the instances of clusters that the store does not have. */
type Scope = "known" | "any";

const TIMEOUT_MS = 60_000;
const UNCLAIMED = "has Ironherd's ownership tag and no object here";

/** An InfraCluster that has no Cluster still names an account. */
type Account = Pick<ClusterSnapshot, "infra" | "machines"> & { cluster?: Cluster };

async function inCloud({ observer, registry, host, signal, scope }: Search, snapshot: Account): Promise<Orphan[]> {
  const { store } = observer.cache;
  const { cluster, machines } = snapshot;
  const named = cluster?.spec.infrastructureRef;
  if (named && !snapshot.infra && registry.kind({ group: named.apiGroup, kind: named.kind }))
    throw new Error(`${named.kind} ${named.name} does not exist: give its manifest with -f`);
  const infra = registry.providerView(snapshot.infra);
  const { machine: actuator, cluster: network, pool, move } = (infra && registry.providerOf(typeOf(infra))) ?? {};
  if (!infra || !actuator) throw new Error("no loaded provider has its infrastructure");
  const read = async (kind: Kind, namespace?: string) =>
    (await listAll(store, asInfraKind(kind), { namespace, signal })).items.map(recovered);

  // Without a view of all namespaces, other clusters' instances would all look like orphans.
  const probe = scope === "any" && (await store.list(actuator.kind, { limit: 1, signal }).catch(ignoring("Forbidden")));
  const anyCluster = Boolean(probe);
  if (!cluster && !anyCluster) throw new Error("it has no Cluster, and you may not list machines in all namespaces");
  const facts = cluster && clusterFacts(recovered(cluster));
  const context = { host, log: host.log, signal, objects: observer.objects, cluster: facts, infraCluster: infra };
  const instances = await actuator.list(context, { anyCluster });
  const alive = instances.filter(({ state }) => state !== "terminated" && state !== "terminating");
  const resources = (anyCluster && (await network?.list?.(context))) || [];
  // Read after the cloud, since an object is always older than its instance.
  const objects = await read(actuator.kind, anyCluster ? undefined : infra.metadata.namespace);
  const networks = network && resources.length > 0 ? await read(network.kind) : [];

  const holders = [pool?.kind ?? [], resources.length > 0 ? (move?.holders ?? []) : []].flat();
  const others = await Promise.all(
    holders.map((kind) => read(kind, anyCluster ? undefined : infra.metadata.namespace).catch(ignoring("NotFound"))),
  );
  const identities = new Set([...objects, ...networks, ...others.flatMap((some) => some ?? [])].map(identityOf));
  const isUnclaimed = ({ identity }: { identity?: string }) => !identities.has(identity);
  const slots = objects.flatMap((object) => slotsOf(launchRecordOf(object)));
  const isAwaited = (instance: Instance) => slots.some((slot) => isInSlot(instance, slot));
  const providerIDs = new Set(alive.map(({ providerID }) => providerID));
  const launchedHere = (object: ContractObject) => launchRecordOf(object)?.inputs !== undefined;
  const launched = new Set(objects.filter(launchedHere).map(({ spec }) => spec?.providerID));
  const isLost = ({ spec: { providerID }, ...machine }: (typeof machines)[number]) =>
    providerID !== undefined &&
    !providerIDs.has(providerID) &&
    (launched.has(providerID) || conditionOf(machine, "InfrastructureReady")?.reason === InstanceReason.lost);
  return [
    ...alive
      .filter((instance) => (instance.slot && !instance.identity ? !isAwaited(instance) : isUnclaimed(instance)))
      .map(({ providerID }): Orphan => ({ kind: "Instance", name: providerID, problem: UNCLAIMED })),
    ...resources.filter(isUnclaimed).map(({ name }): Orphan => ({ kind: "Resource", name, problem: UNCLAIMED })),
    ...machines.filter(isLost).map(({ metadata, spec }): Orphan => ({
      kind: "Machine",
      name: metadata.name,
      cluster: cluster && keyOf(cluster.metadata),
      problem: `has no instance ${spec.providerID}`,
    })),
  ];
}

async function amongNodes(
  { observer, registry, host, signal }: Search,
  { cluster, machines, machinePools = [] }: ClusterSnapshot,
) {
  const access = await accessTo(cluster, observer, registry, host);
  if ("missing" in access) throw new Error(access.missing);
  const workload = await access.open();
  const { items: nodes } = await listAll(workload, Node, { signal }).finally(() => workload.close());
  const providerIDs = new Set([
    ...machines.map(({ spec }) => spec.providerID),
    ...machinePools.flatMap(({ pool }) => pool.spec.providerIDList ?? []),
  ]);
  const key = keyOf(cluster.metadata);
  return nodes
    .filter(({ spec }) => !spec?.providerID || !providerIDs.has(spec.providerID))
    .map(({ metadata: { name } }): Orphan => ({ kind: "Node", name, cluster: key, problem: "has no Machine" }));
}

/** The objects of these kinds that no owner's `infrastructureRef` names. */
async function unreferenced(
  store: Store,
  kinds: (Kind | undefined)[],
  owner: ResourceType<Cluster> | ResourceType<Machine> | ResourceType<MachinePool>,
  namespace: string | undefined,
): Promise<ContractObject[]> {
  const types = kinds.filter((kind) => kind !== undefined).map(asInfraKind);
  const pages = types.map((type) => listAll(store, type, { namespace }).catch(ignoring("NotFound", "Forbidden")));
  const parts: ContractObject[] = (await Promise.all(pages)).flatMap((page) => page?.items ?? []);
  // Read after the parts, since a pool's Machine is older than its InfraMachine.
  if (parts.length === 0) return [];
  const { items: owners } = await listAll(store, owner as ResourceType<Cluster | Machine | MachinePool>, { namespace });
  const named = owners.flatMap((object) => {
    const ref = ("template" in object.spec ? object.spec.template.spec : object.spec).infrastructureRef;
    return ref ? [titleOf({ kind: ref.kind, metadata: beside(object, ref.name) })] : [];
  });
  const titles = new Set(named);
  return parts.filter((part) => !titles.has(titleOf(part)));
}

function ownerless(kind: Orphan["kind"], object: ContractObject, problem: string): Orphan {
  const cluster = clusterNameOf(recovered(object));
  return { kind, name: titleOf(object), cluster: cluster && keyOf(beside(object, cluster)), problem };
}

export interface OrphanOptions extends Omit<EngineOptions, "clusters"> {
  /** Also search the accounts that these manifests name, which the store forgets with their last InfraCluster. */
  prepared?: Prepared;
}

/** Searches the accounts and regions of the Clusters and InfraClusters that exist, in one namespace or in all. */
export const findOrphans = (options: OrphanOptions) => compareWithCloud(options, "any");

export async function compareWithCloud(options: OrphanOptions, scope: Scope): Promise<OrphanReport> {
  const { store, registry, namespace, prepared } = options;
  const machineKinds = registry.providers.map(({ machine }) => machine?.kind);
  const clusterKinds = registry.kindsWith(({ role }) => role === "infraCluster");
  const strayMachines = await unreferenced(store, machineKinds, Machine, namespace);
  const strayClusters = await unreferenced(store, clusterKinds, Cluster, namespace);
  const poolKinds = registry.providers.map(({ pool }) => pool?.kind);
  const strayPools = await unreferenced(store, poolKinds, MachinePool, namespace);
  const orphans = [
    ...strayPools.map((object) => ownerless("InfraMachinePool", object, "has no MachinePool")),
    ...strayMachines.map((object) => ownerless("InfraMachine", object, "has no Machine")),
    ...strayClusters.map((object) => ownerless("InfraCluster", object, "has no Cluster")),
  ];
  const unchecked: string[] = [];

  const view = prepared ? await storeWith(options, prepared) : store;
  const host = environmentFor(options);
  await observing({ ...options, store: view }, async (observer) => {
    async function search(what: string, find: (search: Search) => Promise<Orphan[]>): Promise<void> {
      await withTimeout(host.clock, TIMEOUT_MS, undefined, async (signal) => {
        orphans.push(...(await find({ observer, registry, host, signal, scope })));
      }).catch((error: unknown) => unchecked.push(`${what}: ${messageOf(error)}`));
    }

    const stored = new Set((await listAll(store, Cluster, { namespace })).items.map(titleOf));
    for (const cluster of (await listAll(view, Cluster, { namespace })).items) {
      const [snapshot, title] = [await observer.snapshot(cluster.metadata), titleOf(cluster)];
      if (!snapshot) continue;
      await search(`the instances of ${title}`, (given) => inCloud(given, snapshot));
      if (stored.has(title)) await search(`the Nodes of ${title}`, (given) => amongNodes(given, snapshot));
    }
    for (const infra of scope === "any" ? await unreferenced(view, clusterKinds, Cluster, namespace) : [])
      await search(`the account of ${titleOf(infra)}`, (given) => inCloud(given, { infra, machines: [] }));
  }).finally(() => host.close());
  // Clusters that share an account find the same instances.
  return { orphans: uniqueBy(orphans, (orphan) => JSON.stringify(orphan)), unchecked };
}
