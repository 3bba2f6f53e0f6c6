// Compares objects, cloud and Nodes. It only reports: after a move, another manager's live machines look the same.

import { conditionOf } from "../api/conditions.ts";
import type { ContractObject } from "../api/contract.ts";
import { messageOf } from "../api/errors.ts";
import type { Kind } from "../api/kind.ts";
import { Node } from "../api/kinds/builtin.ts";
import { Cluster } from "../api/kinds/cluster.ts";
import { keyOf, typeOf } from "../api/object.ts";
import { accessTo } from "../clusters/access.ts";
import { clusterFacts, type Host } from "../provider/context.ts";
import { identityOf } from "../provider/identity.ts";
import { asInfraKind } from "../provider/infra-status.ts";
import { launchRecordOf } from "../provider/launch-record.ts";
import { InstanceReason } from "../provider/machine/verdicts.ts";
import type { Registry } from "../provider/registry.ts";
import { standInFor } from "../provider/stand-in.ts";
import { type ClusterSnapshot, type Observer, observing } from "../report/snapshot.ts";
import { withTimeout } from "../runtime/clock.ts";
import { ignoring } from "../store/errors.ts";
import { listAll } from "../store/store.ts";
import { type EngineOptions, hostFor } from "./engine.ts";

export interface Orphan {
  /** "Resource": anything else in a cloud, such as a network or a port. */
  kind: "Instance" | "Resource" | "Machine" | "Node";
  name: string;
  /** As `namespace/name`. An instance may belong to a cluster that is gone, so it has none. */
  cluster?: string;
  problem: string;
}

export interface OrphanReport {
  orphans: Orphan[];
  /** What could not be looked at, and why. Finding nothing there proves nothing. */
  unchecked: string[];
}

interface Search {
  observer: Observer;
  registry: Registry;
  host: Host;
  snapshot: ClusterSnapshot;
  signal: AbortSignal;
  /** Also report the instances of clusters that the store does not have. */
  strangers: boolean;
}

const TIMEOUT_MS = 60_000;
const UNCLAIMED = "has Ironherd's mark and no object here";

async function inTheCloud({ observer, registry, host, snapshot, signal, strangers }: Search): Promise<Orphan[]> {
  const { cluster, machines } = snapshot;
  const infra = standInFor(registry, snapshot.infra);
  const { machine: actuator, cluster: network } = (infra && registry.providerOf(typeOf(infra))) ?? {};
  if (!infra || !actuator) throw new Error("no loaded provider has its infrastructure");
  const read = async (kind: Kind, namespace?: string) =>
    (await listAll(observer.cache.store, asInfraKind(kind), { namespace, signal })).items;

  // Without a view of all namespaces, other clusters' instances would all look like orphans.
  const anyCluster =
    strangers &&
    Boolean(await observer.cache.store.list(actuator.kind, { limit: 1, signal }).catch(ignoring("Forbidden")));
  const context = {
    host,
    log: host.log,
    signal,
    objects: observer.objects,
    cluster: clusterFacts(cluster),
    infraCluster: infra,
  };
  const alive = (await actuator.list(context, { anyCluster })).filter(
    ({ state }) => state !== "terminated" && state !== "terminating",
  );
  const resources = (anyCluster && (await network?.list?.(context))) || [];
  // Read after the cloud, since an object is always older than its instance.
  const objects = await read(actuator.kind, anyCluster ? undefined : cluster.metadata.namespace);
  const networks = network && resources.length > 0 ? await read(network.kind) : [];

  const [identities, providerIDs] = [
    new Set([...objects, ...networks].map(identityOf)),
    new Set(alive.map(({ providerID }) => providerID)),
  ];
  const launchedHere = (object: ContractObject) => launchRecordOf(object)?.inputs !== undefined;
  const marked = new Set(objects.filter(launchedHere).map(({ spec }) => spec?.providerID));
  const isLost = ({ spec: { providerID }, ...machine }: (typeof machines)[number]) =>
    providerID !== undefined &&
    !providerIDs.has(providerID) &&
    (marked.has(providerID) || conditionOf(machine, "InfrastructureReady")?.reason === InstanceReason.lost);
  return [
    ...alive
      .filter(({ identity }) => !identities.has(identity))
      .map(({ providerID }): Orphan => ({ kind: "Instance", name: providerID, problem: UNCLAIMED })),
    ...resources
      .filter(({ identity }) => !identities.has(identity))
      .map(({ name }): Orphan => ({ kind: "Resource", name, problem: UNCLAIMED })),
    ...machines.filter(isLost).map(({ metadata, spec }): Orphan => ({
      kind: "Machine",
      name: metadata.name,
      cluster: keyOf(cluster.metadata),
      problem: `has no instance ${spec.providerID}`,
    })),
  ];
}

async function amongTheNodes({
  observer,
  registry,
  host,
  snapshot: { cluster, machines },
  signal,
}: Search): Promise<Orphan[]> {
  const access = await accessTo(cluster, observer, registry, host);
  if ("missing" in access) throw new Error(access.missing);
  const workload = await access.open();
  const { items: nodes } = await listAll(workload, Node, { signal }).finally(() => workload.close());
  const providerIDs = new Set(machines.map(({ spec }) => spec.providerID));
  return nodes
    .filter(({ spec }) => !spec?.providerID || !providerIDs.has(spec.providerID))
    .map(({ metadata }) => ({
      kind: "Node",
      name: metadata.name,
      cluster: keyOf(cluster.metadata),
      problem: "has no Machine",
    }));
}

/** Looks in the accounts and regions of the clusters that exist, in one namespace or in all. */
export const findOrphans = (options: Omit<EngineOptions, "clusters">) => compareWithCloud(options, { strangers: true });

export async function compareWithCloud(
  options: Omit<EngineOptions, "clusters">,
  { strangers }: Pick<Search, "strangers">,
): Promise<OrphanReport> {
  const { store, registry, namespace } = options;
  const host = hostFor(options);
  const found = new Map<string, Orphan>();
  const unchecked: string[] = [];
  await observing(options, async (observer) => {
    for (const { metadata } of (await listAll(store, Cluster, { namespace })).items) {
      const snapshot = await observer.snapshot(metadata);
      if (!snapshot) continue;
      for (const [what, look] of Object.entries({ instances: inTheCloud, Nodes: amongTheNodes })) {
        try {
          const orphans = await withTimeout(host.clock, TIMEOUT_MS, undefined, (signal) =>
            look({ observer, registry, host, snapshot, signal, strangers }),
          );
          // Clusters that share an account find the same instances.
          for (const orphan of orphans) found.set(JSON.stringify(orphan), orphan);
        } catch (error) {
          unchecked.push(`the ${what} of Cluster ${keyOf(metadata)}: ${messageOf(error)}`);
        }
      }
    }
  }).finally(() => host.close());
  return { orphans: [...found.values()], unchecked };
}
