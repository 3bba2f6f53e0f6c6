// Every object that a Cluster's class gives it. The controller writes the result, and `plan` shows it.

import type { Problem } from "../../api/errors.ts";
import { nonEmpty } from "../../api/json.ts";
import { Cluster } from "../../api/kinds/cluster.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { type Topology, WORKER_LISTS } from "../../api/kinds/topology.ts";
import { beside, isDeleting, titleOf, typeOf } from "../../api/meta.ts";
import type { KubeObject, ResourceType } from "../../api/object.ts";
import { refusedEdits } from "../../api/transitions.ts";
import { formatProblem, immutableChanges, refusalOf } from "../../api/validate.ts";
import { didYouMean } from "../../api/words.ts";
import type { Read } from "../../reconciler/read.ts";
import { merged, typeMeta } from "../../sdk/derived.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { readClass, type ResolvedClass } from "./class.ts";
import { expandControlPlane, type Expanded } from "./control-plane.ts";
import { cannotExpand, TOPOLOGY, TopologyError } from "./errors.ts";
import { expandMachinePool } from "./machine-pool.ts";
import { isMadeByClass, ownLabels, topologyNameOf } from "./names.ts";
import { expandPool } from "./pool.ts";
import { nameFor } from "./rendering.ts";
import { type Derived, referenceTo, Scope } from "./scope.ts";
import { checkVersion, type Hold, upgradeHolds } from "./upgrade.ts";
import { variableProblems } from "./variables.ts";

export interface Expansion {
  class: ResolvedClass;
  /** In the order in which they are written: each after the objects that it names. */
  objects: Derived[];
  /** The stored pools that the topology no longer lists. */
  surplus: (MachineDeployment | MachinePool)[];
  holds: Hold[];
}

async function expandInfrastructure(scope: Scope): Promise<Derived> {
  const { infrastructure } = scope.class.spec;
  const source = scope.class.templateOf(infrastructure);
  const present = await scope.currentPart(source, scope.cluster.spec.infrastructureRef);
  const pattern = infrastructure.naming?.template || "{{ .cluster.name }}-{{ .random }}";
  const part = scope.partFrom(source, present?.metadata.name ?? nameFor(scope.cluster, "the infrastructure", pattern));
  const { controlPlaneEndpoint, ...spec } = scope.patched(source, "infrastructureCluster") ?? {};
  // Go's types write an empty endpoint, which must not replace the one that the provider has found.
  const endpoint = Object.entries(controlPlaneEndpoint ?? {}).filter(([, value]) => value);
  return {
    object: { ...part, spec: { ...spec, controlPlaneEndpoint: nonEmpty(Object.fromEntries(endpoint)) } },
    merges: true,
    present,
  };
}

const unknownPoolClasses = ({ spec }: ResolvedClass, { workers }: Topology): Problem[] =>
  WORKER_LISTS.flatMap((list) => {
    const known = spec.workers?.[list]?.map((pool) => pool.class) ?? [];
    return (workers?.[list] ?? []).flatMap((pool, index) => {
      const message = `is "${pool.class}", which the class does not define${didYouMean(pool.class, known)}`;
      return known.includes(pool.class) ? [] : [{ path: [...TOPOLOGY, "workers", list, index, "class"], message }];
    });
  });

async function expandList<
  T extends KubeObject,
  Own extends { name: string; class: string },
  Class extends { class: string },
>(
  scope: Scope,
  type: ResourceType<T>,
  { declared = [], classes = [] }: { declared?: Own[]; classes?: Class[] },
  expand: (scope: Scope, own: Own, ofClass: Class, current: T | undefined) => Promise<Expanded>,
) {
  const stored = (await scope.read.list(type, scope.cluster.metadata)).filter(isMadeByClass);
  const pools = declared.map(async (pool) => {
    const named = stored.filter((one) => topologyNameOf(one) === pool.name);
    const [current = named[0], second] = named.filter((one) => !isDeleting(one));
    if (second)
      throw cannotExpand(`both ${titleOf(current!)} and ${titleOf(second)} are the pool ${pool.name}: delete one`);
    return expand(
      scope,
      pool,
      classes.find((one) => one.class === pool.class)!,
      current,
    );
  });
  const isSurplus = (name: string | undefined) => name !== undefined && !declared.some((pool) => pool.name === name);
  return { pools: await Promise.all(pools), surplus: stored.filter((one) => isSurplus(topologyNameOf(one))) };
}

/** The MachineDeployments, and then the MachinePools. */
async function expandPools(scope: Scope) {
  const [own, ofClass] = [scope.topology.workers, scope.class.spec.workers];
  const first = await expandList(
    scope,
    MachineDeployment,
    { declared: own?.machineDeployments, classes: ofClass?.machineDeployments },
    expandPool,
  );
  const second = await expandList(
    scope,
    MachinePool,
    { declared: own?.machinePools, classes: ofClass?.machinePools },
    expandMachinePool,
  );
  return { pools: [...first.pools, ...second.pools], surplus: [...first.surplus, ...second.surplus] };
}

/** Nothing is written unless everything is valid, so that a mistake in a class leaves its clusters as they are. */
async function check(scope: Scope, objects: readonly Derived[]): Promise<void> {
  const titles = objects.map(({ object }) => titleOf(object));
  const repeated = titles.find((title, index) => titles.indexOf(title) < index);
  if (repeated) throw cannotExpand(`its naming templates give two objects the name of ${repeated}`);
  for (const { object, present } of objects) {
    if (!present) await scope.getOwn(typeOf(object), object.metadata.name);
    const [kind, after] = [scope.registry.kind(typeOf(object)), merged(object, present)];
    if (!kind) continue;
    const edits = present
      ? [...immutableChanges(kind, present, after), ...refusedEdits(kind.transitions ?? [], present, after)]
      : [];
    const refusal =
      refusalOf(kind, after) ?? (edits[0] && `${kind.kind} ${object.metadata.name}: ${formatProblem(edits[0])}`);
    if (refusal) throw cannotExpand(`it gives ${refusal}`);
  }
}

/** A deferred pool is not part of any plan: it keeps its templates and its spec, and only scales. */
function unchanged({ object: { apiVersion, kind, metadata }, present }: Derived, replicas: unknown): Derived {
  const object = {
    apiVersion,
    kind,
    metadata: { namespace: metadata.namespace, name: metadata.name },
    spec: { replicas },
  };
  const owns = replicas === undefined ? [] : ["spec.replicas"];
  return { object, present, owns, whileHeld: owns };
}

function objectsOf({ main, templates, checks }: Expanded, hold: Hold | undefined): Derived[] {
  const held = (derived: Derived) => ({ ...derived, heldBy: hold?.message });
  if (hold?.deferred) return [held(unchanged(main, (main.object.spec as { replicas?: number }).replicas)), ...checks];
  return [...templates.map(held), held(main), ...(main.present ? checks : checks.map(held))];
}

/** Throws a `TopologyError`. With `before`, the variables' rules about edits are checked too. */
export async function expandTopology(
  cluster: Cluster,
  read: Read,
  registry: KindRegistry,
  before?: Topology,
): Promise<Expansion> {
  const refusal = refusalOf(Cluster, cluster);
  if (refusal) throw cannotExpand(refusal);
  const resolved = await readClass(cluster, read);
  const topology = cluster.spec.topology!;
  const problems = [
    ...unknownPoolClasses(resolved, topology),
    ...(await variableProblems(resolved.spec, topology, before)),
  ];
  if (problems.length > 0) throw new TopologyError(problems);

  const scope = new Scope(cluster, resolved, read, registry);
  const [infrastructure, controlPlane] = [await expandInfrastructure(scope), await expandControlPlane(scope)];
  checkVersion(scope, controlPlane);
  const { pools, surplus } = await expandPools(scope);
  const holds = await upgradeHolds(scope, controlPlane, pools);
  const [ofControlPlane = [], ...ofPools] = [controlPlane, ...pools].map((part) => objectsOf(part, holds.get(part)));
  await check(
    scope,
    [infrastructure, ...ofControlPlane, ...ofPools.flat()].filter(({ merges }) => merges),
  );

  const spec = { infrastructureRef: referenceTo(infrastructure), controlPlaneRef: referenceTo(controlPlane.main) };
  const itself: Derived = {
    object: {
      ...typeMeta(Cluster),
      metadata: { ...beside(cluster, cluster.metadata.name), labels: ownLabels(cluster) },
      spec,
    },
    owns: Object.keys(spec).map((field) => `spec.${field}`),
    present: cluster,
  };
  const objects = [infrastructure, ...ofControlPlane, itself, ...ofPools.flat()];
  return { class: resolved, objects, surplus, holds: [...holds.values()] };
}
