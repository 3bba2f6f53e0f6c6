import { equal } from "../api/json.ts";
import { clusterNameOf } from "../api/kinds/core.ts";
import { beside, Label, titleOf } from "../api/meta.ts";
import type { KubeObject, ResourceType, StringMap } from "../api/object.ts";
import type { LabelSelector } from "../api/selector.ts";
import type { Client } from "../runtime/client.ts";
import type { ReconcileContext } from "../runtime/controller.ts";
import type { Outcome } from "../runtime/work-queue.ts";
import { StoreError } from "../store/errors.ts";
import { byCluster } from "./indexes.ts";
import { controlled, deleteDependants } from "./ownership.ts";
import type { ClusterFacts } from "./pause.ts";
import type { Poller, PollOptions, PollWork } from "./poll.ts";
import { type Read, readFrom, requeueAfter } from "./read.ts";
import { recovered } from "./recovery.ts";
import { dueAt, type Reporting } from "./status.ts";

export type StatusOf<T> = T extends { status?: infer Status } ? Status : never;

/** What `defineController` adds to the context of one reconcile. */
export interface ControllerContext<T extends KubeObject = KubeObject, State = unknown> extends ReconcileContext {
  /** Undefined if the object names no Cluster, or that Cluster does not exist. */
  cluster: ClusterFacts | undefined;
  /** Kept between reconciles of this object. A pause discards it, since another manager may act meanwhile. */
  state: State;
  read: Read;
  /** Lists the cached objects that this object controls. */
  owned<U extends KubeObject>(type: ResourceType<U>): Promise<U[]>;
  /** Deletes the objects that this object controls, and returns them. */
  deleteOwned<U extends KubeObject>(type: ResourceType<U>): Promise<U[]>;
  /**
   * Calls `decide` with the cached objects that this object controls. If it returns steps, lists the cluster's objects
   * of this kind from the store, narrowed by `labels`, and calls it again. It skips that if the cache provably has every
   * change from before `freshAt`.
   */
  confirm<U extends KubeObject, Step>(
    type: ResourceType<U>,
    decide: (owned: U[]) => Step[] | Promise<Step[]>,
    labels?: StringMap,
    freshAt?: number,
  ): Promise<Step[]>;
  getConfirmed: Client["getConfirmed"];
  /** Lists the cluster's objects of this kind. An empty cached list is confirmed with the store. */
  listConfirmed<U extends KubeObject>(type: ResourceType<U>, clusterName?: string): Promise<U[]>;
  /** Ends the reconcile with a conflict if the store has a later version of this object than the cache. */
  assertCurrent(): Promise<void>;
  /** Skips `work` until it is due or `inputs` change. Changes that `work` itself writes do not count. */
  poll(inputs: (object: T) => unknown, work: PollWork, options: PollOptions): Promise<Outcome>;
  /** Writes the status of the object as this reconcile has left it. */
  setStatus(status: StatusOf<T>): Promise<void>;
}

/** What is kept of one object between its reconciles. */
export interface Kept<State> {
  state: State;
  poller: Poller;
  /** Whether the current reconcile has called `poll`. */
  polled: boolean;
  statusWrittenAt: number;
}

const UNLABELLED: LabelSelector = { matchExpressions: [{ key: Label.clusterName, operator: "DoesNotExist" }] };

export function contextFor<T extends KubeObject, State>(
  ctx: ReconcileContext,
  { for: type, throttleStatus }: { for: ResourceType<T>; throttleStatus?: boolean },
  object: T,
  cluster: ClusterFacts | undefined,
  kept: Kept<State>,
): ControllerContext<T, State> {
  const { objects, types, clock, log, signal, checkLease, subscriber } = ctx;
  const owned = <U extends KubeObject>(kind: ResourceType<U>) => controlled(objects, kind, object);
  const members = (given?: string, labels?: StringMap, ...more: LabelSelector[]) => {
    const name = given ?? cluster?.name ?? clusterNameOf(recovered(object)) ?? "";
    const selectors = [{ matchLabels: { [Label.clusterName]: name, ...labels } }, ...more];
    return { index: byCluster, bucket: beside(object, name), selectors };
  };
  return {
    // Named one by one, since spreading `ctx` costs more than all the rest of this function.
    objects,
    types,
    clock,
    log,
    signal,
    checkLease,
    subscriber,
    event: (input) => ctx.event(input),
    cluster,
    state: kept.state,
    read: readFrom(ctx),
    owned,
    async deleteOwned(kind) {
      const dependants = await owned(kind);
      await deleteDependants(objects, object, kind, dependants);
      return dependants;
    },
    confirm: (kind, decide, labels, freshAt) =>
      objects.confirm(kind, { ...members(undefined, labels), freshAt }, async () => decide(await owned(kind))),
    getConfirmed: (kind, ref) => objects.getConfirmed(kind, ref),
    async listConfirmed(kind, clusterName) {
      // An object lacks the cluster-name label until its controller has reconciled it.
      const query = members(clusterName, undefined, UNLABELLED);
      const cached = () => objects.select(kind, byCluster, query.bucket);
      if ((await cached()).length === 0) await objects.refresh(kind, query);
      return cached();
    },
    async assertCurrent() {
      const live = await objects.fetch(type, object.metadata);
      if (live?.metadata.resourceVersion !== objects.lastWritten(object).metadata.resourceVersion)
        throw new StoreError("Conflict", `${titleOf(object)} has been changed since it was read`);
    },
    poll(inputs, work, options) {
      kept.polled = true;
      return kept.poller.run(ctx, () => inputs(objects.lastWritten(object)), work, options);
    },
    async setStatus(wanted) {
      const [latest, status] = [objects.lastWritten<Reporting>(object), wanted as Reporting["status"]];
      if (equal(latest.status, status)) return;
      const leftMs = throttleStatus ? dueAt(latest.status, status, kept.statusWrittenAt) - clock.now() : 0;
      if (leftMs > 0) return requeueAfter(ctx, leftMs);
      await objects.setStatus<Reporting>(type, latest, status);
      kept.statusWrittenAt = clock.now();
    },
  };
}
