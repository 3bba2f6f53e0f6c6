// Reconciles a KubeadmControlPlane: observes it, decides on one step and takes it.

import {
  type ControlPlaneContext,
  type ControlPlaneReport,
  describeDifference,
  isDeleting,
  isStoreError,
  Machine,
  messageOf,
  refusalOf,
} from "@ironherd/core/provider";
import {
  type ControlPlaneSpec,
  hasExternalEtcd,
  KubeadmConfig,
  KubeadmControlPlane,
  maxSurgeOf,
} from "../api/kinds.ts";
import { recordExpiry, warnOfBadExpiry } from "./certificates.ts";
import { moveLeader, removeMember } from "./etcd.ts";
import { connectToEtcd, etcdOf, isInitialized, isSimulated, problemOf } from "./health.ts";
import { incompatibility, outdatedBy, workerLag } from "./intent.ts";
import { nextStep, type ControlPlaneState, type Step, unavailability } from "./next-step.ts";
import { originOf } from "./origin.ts";
import { completeMachine, recordOf } from "./records.ts";
import { HOOK, nextRepair, type Repair, replicaOf } from "./replicas.ts";
import { runningSpec } from "./running.ts";
import { prepareForJoin, updateAddons } from "./upgrade.ts";

/** etcd and the static Pods are polled, because no watch covers them. */
const REQUEUE_MS = { acted: 0, waiting: 2_000, settled: 30_000 };

const lastRepair = ({ object }: ControlPlaneContext) =>
  (object.status as { lastRemediation?: Repair } | undefined)?.lastRemediation;

/** The workload cluster, where it is one that kubeadm has set up. */
const realCluster = (context: ControlPlaneContext) =>
  context.workload.state === "connected" && !isSimulated(context) ? context.workload.objects : undefined;

const originsIn = (context: ControlPlaneContext) =>
  Promise.all(context.machines.map((machine) => originOf(machine, context)));

/** The spec that this reconcile applies. */
interface EffectiveSpec {
  spec: ControlPlaneSpec;
  /** Why the declared spec is not applied. Then Machines are repaired, and none is replaced for being outdated. */
  held?: string;
  /** The part of that which only an edit to the spec can end. */
  refusal?: string;
  obstacle?: string;
}

async function effectiveSpecOf(declared: ControlPlaneSpec, context: ControlPlaneContext): Promise<EffectiveSpec> {
  const { object, machines, workers, obstacle } = context;
  const refusal = refusalOf(KubeadmControlPlane, object) ?? incompatibility(declared, machines);
  const held = refusal ?? (await workerLag(declared, machines, workers));
  const running = held === undefined ? undefined : runningSpec(declared, context, await originsIn(context));
  if (!running) return { spec: declared, held, refusal, obstacle: obstacle ?? held };
  return { spec: running, held, refusal, obstacle: await context.obstacleFor(running) };
}

async function observe(
  { spec, held, obstacle }: EffectiveSpec,
  context: ControlPlaneContext,
): Promise<ControlPlaneState> {
  const { machines, clock } = context;
  const initialized = await isInitialized(context);
  const replicas = machines.map(async (machine) => {
    const problem = await problemOf(context, machine);
    if (!problem && !isDeleting(machine)) await recordExpiry(context, await originOf(machine, context));
    const origin = await originOf(machine, context);
    await warnOfBadExpiry(context, origin);
    return {
      ...replicaOf(machine),
      outdated: held === undefined && outdatedBy(spec, origin, clock.now()).length > 0,
      problem,
      repairHeld: nextRepair(spec, lastRepair(context), machine, clock.now()).held,
    };
  });
  // A spec that conflicts with the Machines is no proof that they run no etcd.
  const elsewhere = !initialized || isSimulated(context) || (hasExternalEtcd(spec) && !incompatibility(spec, machines));
  return {
    desired: spec.replicas,
    maxSurge: maxSurgeOf(spec),
    initialized,
    replicas: await Promise.all(replicas),
    etcd: elsewhere ? "elsewhere" : await etcdOf(context),
    failureDomains: context.failureDomains,
    obstacle,
  };
}

type Action = Exclude<Step, { do: "wait" | "nothing" }>;

/** Returns what it has done, in words. */
async function act(step: Action, spec: ControlPlaneSpec, context: ControlPlaneContext): Promise<string> {
  const { objects, machines, clock } = context;
  if (step.do === "create") {
    const [workload, origins] = [realCluster(context), await originsIn(context)];
    if (workload && machines.length > 0) await prepareForJoin(workload, spec, context, origins);
    const annotations = await recordOf(spec, context, origins[0]);
    const machine = await context.createMachine({
      failureDomain: step.failureDomain,
      annotations,
      bootstrap: KubeadmConfig,
      spec,
    });
    await completeMachine(spec, context, await originOf(machine, context));
    return `Created Machine ${machine.metadata.name}`;
  }
  if (step.do === "moveLeader") {
    await moveLeader(await connectToEtcd(context), step.from, step.to);
    return `Handed etcd's leadership from ${step.from.name} to ${step.to.name}`;
  }
  if (step.do === "removeMember") {
    await removeMember(await connectToEtcd(context), step.member, step.through);
    return `Removed etcd member ${step.member.name || step.member.id}`;
  }
  const machine = machines.find(({ metadata }) => metadata.name === step.replica.name)!;
  if (step.do === "release") {
    await objects.patch(Machine, machine, { metadata: { annotations: { [HOOK]: null } } });
    return `Let Machine ${step.replica.name} terminate: removed its pre-terminate hook`;
  }
  if (step.do === "repair") {
    await context.record({ lastRemediation: nextRepair(spec, lastRepair(context), machine, clock.now()).record });
  }
  await objects.delete(Machine, machine);
  return `Deleting ${step.do === "repair" ? "the unhealthy " : ""}Machine ${step.replica.name}`;
}

const EVENT_REASONS = {
  create: "MachineCreated",
  delete: "MachineDeleted",
  repair: "MachineRepaired",
  release: "MachineReleased",
  moveLeader: "EtcdLeaderMoved",
  removeMember: "EtcdMemberRemoved",
};

async function advance(state: ControlPlaneState, { spec, held }: EffectiveSpec, context: ControlPlaneContext) {
  const workload = realCluster(context);
  const step = nextStep(state);
  // Update add-ons in the reconcile that reports the end of a rollout, because a waiting command then stops the engine.
  if (workload && step.do === "nothing" && !state.obstacle && !held) {
    await updateAddons(workload, spec, context);
  }
  if (step.do === "nothing")
    return { waitingFor: held, againInMs: unavailability(state) ? REQUEUE_MS.waiting : REQUEUE_MS.settled };
  if (step.do === "wait") return { waitingFor: step.reason, againInMs: REQUEUE_MS.waiting };
  await context.confirmMachines();
  const actions: Action[] = [step];
  if (step.do === "removeMember" && step.release) actions.push({ do: "release", replica: step.release });
  // The events wait, since in a cluster that manages itself they may go to the API server that has just lost its etcd.
  const events = [];
  try {
    for (const action of actions)
      events.push({ reason: EVENT_REASONS[action.do], message: await act(action, spec, context) });
  } finally {
    for (const event of events) await context.event({ type: "Normal", ...event });
  }
  return { againInMs: REQUEUE_MS.acted };
}

export async function reconcile(spec: ControlPlaneSpec, context: ControlPlaneContext): Promise<ControlPlaneReport> {
  const effective = await effectiveSpecOf(spec, context);
  for (const [index, machine] of context.machines.entries()) {
    if (!isDeleting(machine) && !effective.obstacle)
      context.machines[index] = await completeMachine(effective.spec, context, await originOf(machine, context));
  }
  const state = await observe(effective, context);
  const progress = await advance(state, effective, context).catch((error: unknown) => {
    if (context.signal.aborted || isStoreError(error, "Conflict", "AlreadyExists")) throw error;
    return { waitingFor: messageOf(error), againInMs: REQUEUE_MS.waiting };
  });
  const outdated = (await originsIn(context)).flatMap((origin) => {
    const causes = outdatedBy(spec, origin, context.clock.now());
    return causes.length > 0
      ? [[origin.machine.metadata.name, causes.map(describeDifference).join("; ")] as const]
      : [];
  });
  return {
    ...progress,
    initialized: state.initialized,
    refusal: effective.refusal,
    unavailable: unavailability(state) ?? effective.refusal,
    outdated: new Map(outdated),
  };
}
