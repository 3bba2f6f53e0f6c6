// Answers a health check's Metal3Remediation with power cycles. If they do not help, the Machine is replaced.

import {
  Annotation,
  type Client,
  conditionOf,
  defineController,
  done,
  holdOf,
  isDeleting,
  type KubeObject,
  Machine,
  type Outcome,
  type ReconcileContext,
  wait,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { HostAnnotation } from "../api/names.ts";
import { Metal3Remediation } from "../api/remediation.ts";
import { byConsumer, annotationOf, annotationPatch } from "./facts.ts";

const DEFAULT_TIMEOUT_SECONDS = 600;
const POWER_CYCLE = '{"mode":"hard","for":"repair"}';

async function giveUp(ctx: ReconcileContext, request: Metal3Remediation, why: string): Promise<Outcome> {
  const { objects } = ctx;
  const failed = await objects.setStatus(Metal3Remediation, request, { ...request.status, phase: "Failed" });
  await objects.patch(Metal3Remediation, failed, annotationPatch({ [Annotation.repairFailed]: why }));
  await ctx.event({ type: "Warning", reason: "RepairFailed", message: `${why}, so the Machine is to be replaced` });
  return done;
}

async function reconcile(request: Metal3Remediation, ctx: ReconcileContext): Promise<Outcome> {
  const { objects, clock } = ctx;
  const { namespace, annotations = {} } = request.metadata;
  if (Annotation.repairFailed in annotations) return done;
  const machine = await objects.get(Machine, request.metadata);
  if (!machine || isDeleting(machine)) return done;
  // The MachineHealthCheck clears this while remediation is short-circuited, or while it cannot see the Nodes.
  if (conditionOf(machine, "ExternallyRemediated")?.status !== "False") return done;

  const { retryLimit, timeoutSeconds = DEFAULT_TIMEOUT_SECONDS } = request.spec?.strategy ?? {};
  const { retryCount = 0, lastRemediated = "" } = request.status ?? {};
  const leftMs = Date.parse(lastRemediated) + timeoutSeconds * 1_000 - clock.now();
  if (leftMs > 0) return wait(leftMs);
  if (retryCount >= (retryLimit || 1)) return giveUp(ctx, request, "Power cycles have not helped");
  const [host] = await objects.select(BareMetalHost, byConsumer, {
    namespace,
    name: machine.spec.infrastructureRef.name,
  });
  if (!host) return giveUp(ctx, request, "It has no host");

  // The host first: a crash in between repeats a power cycle, where the other order would skip one.
  await objects.patch(BareMetalHost, host, annotationPatch({ [HostAnnotation.reboot]: POWER_CYCLE }));
  const now = new Date(clock.now()).toISOString().replace(/\.\d+/, "");
  await objects.setStatus(Metal3Remediation, request, {
    phase: "Waiting",
    retryCount: retryCount + 1,
    lastRemediated: now,
  });
  await ctx.event({ type: "Normal", reason: "PowerCycle", message: `Power-cycling host ${host.metadata.name}` });
  return wait(timeoutSeconds * 1_000);
}

/** Whether a power cycle that an unreachable BMC delayed should be cancelled, because the Node has recovered. */
export async function isNeedlessReboot(objects: Client, host: BareMetalHost, consumer: KubeObject): Promise<boolean> {
  const name = consumer.metadata.ownerReferences?.find(({ kind }) => kind === Machine.kind)?.name;
  if (!name || annotationOf(host, HostAnnotation.reboot) !== POWER_CYCLE) return false;
  return !(await objects.get(Metal3Remediation, { namespace: host.metadata.namespace, name }));
}

export const repairController = () =>
  defineController({
    name: "metal3remediation",
    for: Metal3Remediation,
    // A request has the name of its Machine, and shares its cluster and its pause.
    clusterName: async ({ metadata }, { objects }) => (await objects.get(Machine, metadata))?.spec.clusterName,
    pause: "skip",
    async pausedBy({ metadata }, { objects }) {
      const machine = await objects.get(Machine, metadata);
      return machine && holdOf(machine, undefined);
    },
    reconcile,
  });
