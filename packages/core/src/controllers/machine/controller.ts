import { type ConditionUpdate, isTrue, no, yes } from "../../api/conditions.ts";
import { dataSecretOf, isProvisioned } from "../../api/contract.ts";
import { describeDifference } from "../../api/differences.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineSet } from "../../api/kinds/machine-set.ts";
import { Machine } from "../../api/kinds/machine.ts";
import { beside, Finalizer, isDeleting, ownerOf } from "../../api/meta.ts";
import { defineController } from "../../reconciler/define-controller.ts";
import { requeueAfter } from "../../reconciler/read.ts";
import { conditionsOf, NOT_PAUSED } from "../../reconciler/status.ts";
import { waiting } from "../../reconciler/waiting.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import { done, type Outcome, wait } from "../../runtime/work-queue.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { joining } from "../shared/pool.ts";
import { outdatedBy, setFacts } from "../shared/template.ts";
import type { Workloads } from "../shared/workloads.ts";
import { advanceDeletion, type Deletion } from "./deletion.ts";
import { findNode } from "./node/link.ts";
import { nodePatch } from "./node/metadata.ts";
import { ensureParts, type MachineParts } from "./parts.ts";
import { availableAt, type Findings, machineStatus } from "./status.ts";

const setView = (set: MachineSet) => ({ ...setFacts(set), deployment: ownerOf(set, MachineDeployment)?.name });
const deploymentView = ({ spec: { template, rollout } }: MachineDeployment) => ({ template, rollout });

/** Undefined where no deployment owns the Machine. */
async function upToDateCondition(ctx: ReconcileContext, machine: Machine): Promise<ConditionUpdate | undefined> {
  const { objects, clock } = ctx;
  const setName = ownerOf(machine, MachineSet)?.name;
  const set = setName === undefined ? undefined : await objects.view(MachineSet, beside(machine, setName), setView);
  const wanted =
    set?.deployment && (await objects.view(MachineDeployment, beside(machine, set.deployment), deploymentView));
  if (!set || !wanted) return undefined;
  const now = clock.now();
  const restartInMs = Date.parse(wanted.rollout?.after ?? "") - now;
  if (restartInMs > 0) requeueAfter(ctx, restartInMs);
  const causes = outdatedBy(set, wanted, now);
  return causes.length > 0 ? no("NotUpToDate", causes.map(describeDifference).join("; ")) : yes("UpToDate");
}

/** Copies what the providers have decided into the spec. Neither field ever changes once it is set. */
function copyResults({ objects }: ReconcileContext, machine: Machine, { infra, bootstrap }: MachineParts) {
  // A deleting Machine takes the ID even if unprovisioned, to find a Node that joined early.
  const publishable = infra.object && (isProvisioned(infra.object) || isDeleting(machine));
  const providerID = machine.spec.providerID || (publishable && infra.object?.spec?.providerID) || undefined;
  const dataSecretName = machine.spec.bootstrap.dataSecretName ?? (bootstrap?.object && dataSecretOf(bootstrap.object));
  return objects.patch(Machine, machine, { spec: { providerID, bootstrap: { dataSecretName } } });
}

type Context = Deletion["ctx"];

async function reportOn(machine: Machine, ctx: Context, findings: Findings): Promise<Outcome> {
  const { link, upToDate } = findings;
  const status = machineStatus(machine, findings, ctx.clock.now());
  try {
    // Patches the Node before the status, so that a Running Machine always has a labelled Node.
    if (link.state === "linked")
      await link.workload.objects.patch(Node, link.node, nodePatch(machine, link.node, upToDate?.status === "False"));
  } finally {
    await ctx.setStatus(status);
  }
  const awaitsMinReady = isTrue({ status }, "Ready") && !isTrue({ status }, "Available");
  return awaitsMinReady ? wait(availableAt({ spec: machine.spec, status }) - ctx.clock.now()) : done;
}

export function machineController(registry: KindRegistry, workloads: Workloads) {
  /** Returns no findings while the workload cluster is connecting, so that a restart rewrites no status. */
  async function observe(stored: Machine, ctx: Context): Promise<[Machine, Findings | undefined]> {
    const parts = await ensureParts(ctx, stored);
    const machine = await copyResults(ctx, stored, parts);
    const gone = { state: "disconnected", reason: "the Cluster is gone" } as const;
    const workload = ctx.cluster ? workloads.of(ctx, ctx.cluster) : gone;
    const link = await findNode(ctx, machine, { workload, registry, infra: parts.infra.object });
    if (link.state === "connecting") return [machine, undefined];
    return [machine, { ...parts, link, upToDate: await upToDateCondition(ctx, machine) }];
  }

  return defineController<Machine, Context["state"]>({
    name: "machine",
    for: Machine,
    pause: "report",
    finalizer: Finalizer.machine,
    addFinalizer: (_, { cluster }) => cluster !== undefined,
    claim: (machine, { cluster }) => ({ metadata: joining(machine, cluster) }),
    state: () => ({}),
    status: "manual",

    async reconcile(claimed, ctx) {
      if (!ctx.cluster) {
        const Ready = no("NotReady", `Cluster ${claimed.spec.clusterName} does not exist`);
        const conditions = conditionsOf(ctx, claimed, { Ready, Paused: NOT_PAUSED });
        return ctx.setStatus({ phase: "Pending", ...claimed.status, conditions }).then(() => done);
      }
      const [machine, findings] = await observe(claimed, ctx);
      return findings ? reportOn(machine, ctx, findings) : done;
    },

    async finalize(stored, ctx) {
      const [machine, findings] = await observe(stored, ctx);
      if (!findings) return waiting("Deleting", "Connecting to the workload cluster");
      const times = { ...machine.status?.deletion };
      const blocked = await advanceDeletion({ ctx, machine, parts: findings, link: findings.link, times });
      if (!blocked) return done;
      const deleting = yes(blocked.reason, blocked.message);
      await ctx.setStatus(machineStatus(machine, { ...findings, deleting, times }, ctx.clock.now()));
      return blocked;
    },
  });
}
