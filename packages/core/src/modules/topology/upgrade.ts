// The order of an upgrade: the control plane first, and then the pools, as they are listed.

import { valueAt } from "../../api/json.ts";
import { MachinePool } from "../../api/kinds/machine-pool.ts";
import { Machine } from "../../api/kinds/machine.ts";
import type { MachinePoolTopology } from "../../api/kinds/topology.ts";
import { annotationOf, Label, labelOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { readControlPlane } from "../../controllers/machine-set/preflight.ts";
import type { Expanded } from "./control-plane.ts";
import { TOPOLOGY, TopologyError } from "./errors.ts";
import { TopologyAnnotation } from "./names.ts";
import { referenceTo, type Scope } from "./scope.ts";
import { isRolling } from "./settled.ts";

const prefixed = (version: unknown) => (typeof version === "string" ? version.replace(/^v?/, "v") : undefined);
const versionOf = (object: KubeObject | undefined) =>
  prefixed(valueAt(object, ["spec", "version"]) ?? valueAt(object, ["spec", "template", "spec", "version"]));
const minorOf = (version: string) => Number(version.split(".")[1]);

export function checkVersion({ version, class: { spec } }: Scope, controlPlane: Expanded): void {
  const current = versionOf(controlPlane.main.present);
  const refuse = (message: string) => new TopologyError([{ path: [...TOPOLOGY, "version"], message }]);
  if (current === version) return;
  if (spec.kubernetesVersions?.map(prefixed).includes(version) === false)
    throw refuse(`must be one of the class's kubernetesVersions: ${spec.kubernetesVersions.join(", ")}`);
  const step = current ? minorOf(version) - minorOf(current) : 0;
  if (step < 0) throw refuse(`cannot go back from ${current} to an earlier minor version`);
  if (step > 1) throw refuse(`can go only one minor version at a time, and the control plane has ${current}`);
}

/** The annotation by which the user keeps this pool at its version, if there is one. */
function deferralOf(all: readonly MachinePoolTopology[], index: number): string | undefined {
  const has = (pool: MachinePoolTopology, annotation: string) => pool.metadata?.annotations?.[annotation] !== undefined;
  if (has(all[index]!, TopologyAnnotation.deferUpgrade)) return TopologyAnnotation.deferUpgrade;
  const holder = all.slice(0, index + 1).find((pool) => has(pool, TopologyAnnotation.holdUpgrades));
  return holder && `${TopologyAnnotation.holdUpgrades} of ${holder.name}`;
}

export interface Hold {
  message: string;
  /** It lasts until the user ends it. */
  deferred?: boolean;
}

/** Why the control plane and each pool must not be written yet. `pools` are in the topology's order. */
export async function upgradeHolds(scope: Scope, controlPlane: Expanded, pools: readonly Expanded[]) {
  const { cluster, version, read, registry } = scope;
  const holds = new Map<Expanded, Hold>();
  const isBehind = ({ main }: Expanded) => main.present && versionOf(main.present) !== version;
  // A new cluster's pools are made with its control plane. Their preflight checks then hold their Machines.
  if (!controlPlane.main.present) return holds;
  if (![controlPlane, ...pools].some((part) => isBehind(part) ?? true)) return holds;

  const { machineDeployments = [], machinePools = [] } = scope.topology.workers ?? {};
  const declared = [...machineDeployments, ...machinePools];
  const machines = await read.list(Machine, cluster.metadata);
  const isUpgrading = async ({ main: { present } }: Expanded, index: number) =>
    present?.kind === MachinePool.kind
      ? isRolling(read, present as MachinePool, registry)
      : machines.some(
          (machine) =>
            labelOf(machine, Label.topologyName) === declared[index]!.name && versionOf(machine) !== versionOf(present),
        );
  const states = await Promise.all(pools.map(isUpgrading));
  const upgrading = declared.filter((_, index) => states[index]).map(({ name }) => name);
  const facts = await readControlPlane(read, cluster.metadata, referenceTo(controlPlane.main), registry);
  const busy = facts?.unstable && `the control plane ${facts.unstable}`;
  const behindPool = () => `the pool ${upgrading[0]} is being upgraded`;

  const ownHold = isBehind(controlPlane) && (busy || (upgrading.length > 0 && behindPool()));
  if (ownHold) holds.set(controlPlane, { message: `the control plane gets ${version} later, since ${ownHold}` });
  const notReady =
    busy ||
    ((isBehind(controlPlane) || (prefixed(facts?.version) ?? version) !== version) &&
      `the control plane does not run ${version} yet`);
  const most = Math.max(Number(annotationOf(cluster, TopologyAnnotation.upgradeConcurrency)) || 1, 1);
  for (const [index, pool] of pools.entries()) {
    const { name } = declared[index]!;
    if (isBehind(pool) === false) continue;
    const deferral = pool.main.present && deferralOf(declared, index);
    const reason =
      notReady || (pool.main.present && !upgrading.includes(name) && upgrading.length >= most && behindPool());
    const later = `the pool ${name} ${pool.main.present ? `gets ${version}` : "is made"} later, since ${reason}`;
    if (deferral)
      holds.set(pool, {
        message: `the pool ${name} stays as it is, because of the annotation ${deferral}`,
        deferred: true,
      });
    else if (reason) holds.set(pool, { message: later });
    else if (pool.main.present && !upgrading.includes(name)) upgrading.push(name);
  }
  return holds;
}
