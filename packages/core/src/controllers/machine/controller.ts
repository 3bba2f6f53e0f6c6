import { isTrue, no, type ConditionUpdate, yes } from "../../api/conditions.ts";
import { dataSecretOf, isProvisioned } from "../../api/contract.ts";
import { describeDifference } from "../../api/differences.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { Finalizer } from "../../api/names.ts";
import { beside, hasFinalizer, isDeleting, keyOf, ownerOf } from "../../api/object.ts";
import { acknowledgePause, conditionsOf, NOT_PAUSED } from "../../reconciler/status.ts";
import type { Controller, ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome, soonest, wait, waitUntil } from "../../runtime/work-queue.ts";
import { type ClusterFacts, holdOf, readCluster } from "../../sdk/context.ts";
import type { Registry } from "../../sdk/registry.ts";
import { joining } from "../shared/pool.ts";
import { outdatedBy, setFacts } from "../shared/template.ts";
import type { Workload, Workloads } from "../shared/workloads.ts";
import { advanceDeletion } from "./deletion.ts";
import { findNode } from "./node/link.ts";
import { nodePatch } from "./node/metadata.ts";
import { ensureParts, type MachineParts } from "./parts.ts";
import { availableAt, type Findings, machineStatus } from "./status.ts";

const setView = (set: MachineSet) => ({ ...setFacts(set), deployment: ownerOf(set, MachineDeployment)?.name });
const deploymentView = ({ spec: { template, rollout } }: MachineDeployment) => ({ template, rollout });

/** Also returns when the answer will change by itself. */
async function upToDateness(
  { objects, clock }: ReconcileContext,
  machine: Machine,
): Promise<{ upToDate?: ConditionUpdate; recheck: Outcome }> {
  const setName = ownerOf(machine, MachineSet)?.name;
  const set = setName === undefined ? undefined : await objects.view(MachineSet, beside(machine, setName), setView);
  const wanted =
    set?.deployment && (await objects.view(MachineDeployment, beside(machine, set.deployment), deploymentView));
  if (!set || !wanted) return { recheck: done };
  const now = clock.now();
  const causes = outdatedBy(set, wanted, now);
  return {
    upToDate: causes.length > 0 ? no("NotUpToDate", causes.map(describeDifference).join("; ")) : yes("UpToDate"),
    recheck: waitUntil(Date.parse(wanted.rollout?.after ?? ""), now),
  };
}

/** Copies what the providers have decided into the spec. Neither field ever changes once it is set. */
function adoptResults(
  { objects }: ReconcileContext,
  machine: Machine,
  { infra, bootstrap }: MachineParts,
): Promise<Machine> {
  // A Machine that is leaving needs the ID in any case, to find a Node that joined early.
  const publishable = infra.object && (isProvisioned(infra.object) || isDeleting(machine));
  return objects.patch(Machine, machine, {
    spec: {
      providerID: machine.spec.providerID || (publishable && infra.object?.spec?.providerID) || undefined,
      bootstrap: {
        dataSecretName: machine.spec.bootstrap.dataSecretName ?? (bootstrap?.object && dataSecretOf(bootstrap.object)),
      },
    },
  });
}

export class MachineController implements Controller<Machine> {
  readonly name = "machine";
  readonly type = Machine;
  readonly #registry: Registry;
  readonly #workloads: Workloads;
  readonly #nodeDeletionSince = new Map<string, number>();

  constructor(registry: Registry, workloads: Workloads) {
    this.#registry = registry;
    this.#workloads = workloads;
  }

  async reconcile(stored: Machine, ctx: ReconcileContext): Promise<Outcome> {
    const { objects } = ctx;
    const deleting = isDeleting(stored);
    if (deleting && !hasFinalizer(stored, Finalizer.machine)) return done;
    const cluster = await readCluster(objects, stored, stored.spec.clusterName);
    const pause = holdOf(stored, cluster);
    if (pause) return acknowledgePause(ctx, Machine, stored, pause);
    if (!cluster && !deleting) return this.#awaitCluster(ctx, stored);

    const claimed =
      cluster && !deleting
        ? await objects.patch(Machine, stored, { metadata: joining(stored, cluster, Finalizer.machine) })
        : stored;
    const parts = await ensureParts(ctx, claimed);
    const machine = await adoptResults(ctx, claimed, parts);
    const link = await findNode(ctx, machine, {
      workload: this.#workloadOf(ctx, cluster),
      registry: this.#registry,
      infra: parts.infra.object,
    });
    // What the status says of the Node stands until there is news, so that a restart rewrites nothing.
    if (link.state === "connecting") return done;

    const { upToDate, recheck } = await upToDateness(ctx, machine);
    const findings = { ...parts, link, upToDate };
    return soonest(
      recheck,
      await (deleting ? this.#leave(ctx, machine, cluster, findings) : this.#live(ctx, machine, findings)),
    );
  }

  forget(key: string): void {
    this.#nodeDeletionSince.delete(key);
  }

  #workloadOf(ctx: ReconcileContext, cluster: ClusterFacts | undefined): Workload {
    return cluster ? this.#workloads.of(ctx, cluster) : { state: "disconnected", reason: "the Cluster is gone" };
  }

  async #awaitCluster(ctx: ReconcileContext, machine: Machine): Promise<Outcome> {
    const Ready = no("NotReady", `Cluster ${machine.spec.clusterName} does not exist`);
    const conditions = conditionsOf(ctx, machine, { Ready, Paused: NOT_PAUSED });
    await ctx.objects.setStatus(Machine, machine, { phase: "Pending", ...machine.status, conditions });
    return done;
  }

  async #live({ objects, clock }: ReconcileContext, machine: Machine, findings: Findings): Promise<Outcome> {
    const { link, upToDate } = findings;
    const status = machineStatus(machine, findings, clock.now());
    try {
      // First, so that whoever sees a Running Machine finds its Node marked.
      if (link.state === "linked")
        await link.workload.objects.patch(Node, link.node, nodePatch(machine, link.node, upToDate?.status === "False"));
    } finally {
      await objects.setStatus(Machine, machine, status);
    }
    const seasoning = isTrue({ status }, "Ready") && !isTrue({ status }, "Available");
    return seasoning ? wait(availableAt({ spec: machine.spec, status }) - clock.now()) : done;
  }

  async #leave(
    ctx: ReconcileContext,
    machine: Machine,
    cluster: ClusterFacts | undefined,
    findings: Findings,
  ): Promise<Outcome> {
    const { objects, clock } = ctx;
    const key = keyOf(machine.metadata);
    const times = { ...machine.status?.deletion };
    const nodeDeletionSince = () => {
      if (!this.#nodeDeletionSince.has(key)) this.#nodeDeletionSince.set(key, clock.now());
      return this.#nodeDeletionSince.get(key)!;
    };
    const hold = await advanceDeletion({
      ctx,
      machine,
      cluster,
      parts: findings,
      link: findings.link,
      times,
      nodeDeletionSince,
    });
    if (!hold) {
      await objects.release(Machine, machine, Finalizer.machine);
      return done;
    }
    await objects.setStatus(
      Machine,
      machine,
      machineStatus(machine, { ...findings, deleting: hold.condition, times }, clock.now()),
    );
    return hold.retryMs === undefined ? done : wait(hold.retryMs);
  }
}
