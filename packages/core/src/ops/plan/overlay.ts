import { Cluster } from "../../api/kinds/cluster.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import {
  asStored,
  beside,
  byName,
  type GroupKind,
  keyOf,
  type KubeObject,
  type ObjectRef,
  type ResourceType,
  sameKind,
} from "../../api/object.ts";
import { HostedCluster, targetOf } from "../../modules/hosted/kinds/hosted-cluster.ts";
import { NodePool } from "../../modules/hosted/kinds/node-pool.ts";
import type { Change } from "../apply/prepare.ts";
import type { ClusterSnapshot, HostedSnapshot, Observer } from "../describe/snapshot.ts";

export type PlannedChange = Pick<Change, "type" | "before" | "after">;

/** The store as it will be once the changes are applied. */
export class Overlay {
  readonly now: number;
  readonly #observer: Observer;
  readonly #changes: readonly PlannedChange[];

  constructor(observer: Observer, changes: readonly PlannedChange[]) {
    this.now = observer.clock.now();
    this.#observer = observer;
    this.#changes = changes;
  }

  changeTo(kind: GroupKind, ref: ObjectRef): PlannedChange | undefined {
    return this.#changes.find(({ type, after }) => sameKind(type, kind) && keyOf(after.metadata) === keyOf(ref));
  }

  async get<T extends KubeObject>(kind: GroupKind, ref: ObjectRef): Promise<T | undefined> {
    const change = this.changeTo(kind, ref);
    return change ? asStored<T>(change.after, this.now) : this.#observer.get<T>(kind, ref);
  }

  async hosted(ref: ObjectRef): Promise<HostedSnapshot | undefined> {
    if (await this.get(Cluster, ref)) return undefined;
    const present = await this.#observer.hosted(ref);
    const cluster = this.changeTo(HostedCluster, ref)
      ? await this.get<HostedCluster>(HostedCluster, ref)
      : present?.cluster;
    return cluster && { cluster, pools: this.#overlay(NodePool, ref, present?.pools ?? []) };
  }

  /** Machines are as they are now, since it is their fate that is in question. */
  async snapshot(named: ObjectRef): Promise<ClusterSnapshot | undefined> {
    const ref = (await this.hosted(named)) ? targetOf(named) : named;
    const [cluster, present] = await Promise.all([this.get<Cluster>(Cluster, ref), this.#observer.snapshot(named)]);
    const { deployments = [], sets = [], machines = [], holds } = present ?? {};
    const pools = {
      deployments: this.#overlay(MachineDeployment, ref, deployments),
      sets: this.#overlay(MachineSet, ref, sets),
    };
    return cluster && { cluster, infra: undefined, controlPlane: undefined, machines, holds, ...pools };
  }

  changesIn(kind: GroupKind, cluster: ObjectRef): PlannedChange[] {
    return this.#changes.filter(
      ({ type, after }) => sameKind(type, kind) && keyOf(beside(after, clusterNameOf(after) ?? "")) === keyOf(cluster),
    );
  }

  #overlay<T extends KubeObject>(type: ResourceType<T>, cluster: ObjectRef, present: readonly T[]): T[] {
    const changed = this.changesIn(type, cluster).map((change) => asStored<T>(change.after, this.now));
    return [...new Map([...present, ...changed].map((object) => [object.metadata.name, object])).values()].toSorted(
      byName,
    );
  }
}
