// Deletes a Machine in upstream's order: hooks, drain, volumes, hooks, instance, bootstrap config, Node.

import { conditionOf } from "../../api/conditions.ts";
import { messageOf } from "../../api/errors.ts";
import { Node } from "../../api/kinds/builtin.ts";
import { MachineDrainRule } from "../../api/kinds/machine-drain-rule.ts";
import type { Machine } from "../../api/kinds/machine.ts";
import { Annotation, beside, hasAnnotation, timestamp } from "../../api/meta.ts";
import { refusalOf } from "../../api/validate.ts";
import type { ControllerContext } from "../../reconciler/context.ts";
import { waiting, type WaitingResult } from "../../reconciler/waiting.ts";
import { EVERYTHING, inNamespace } from "../../runtime/indexer.ts";
import { ignoring, isStoreError } from "../../store/errors.ts";
import { deletionMessageOf, removePart } from "../shared/parts.ts";
import { keysOf } from "../shared/propagation.ts";
import { rulesFor } from "./node/drain-rules.ts";
import { awaitDetachment, type Drain, drainNode } from "./node/drain.ts";
import type { NodeLink } from "./node/link.ts";
import type { MachineParts } from "./parts.ts";

export type DeletionTimes = NonNullable<NonNullable<Machine["status"]>["deletion"]>;

export interface Deletion {
  /** `nodeDeletionSince` is when the deletion of the Node was first tried. */
  ctx: ControllerContext<Machine, { nodeDeletionSince?: number }>;
  machine: Machine;
  parts: MachineParts;
  link: Exclude<NodeLink, { state: "connecting" }>;
  /** When each timed step began. The steps fill it in, and the caller stores it. */
  times: DeletionTimes;
}

type Step = (deletion: Deletion) => Promise<WaitingResult | undefined> | WaitingResult | undefined;

const RETRY_MS = 3_000;
const NODE_DELETION_SECONDS = 10;
const AT_LAST_HOOK = "WaitingForPreTerminateHook";

const hooks =
  (prefix: string, reason: string): Step =>
  ({ machine }) => {
    const names = keysOf(machine.metadata.annotations).filter((key) => key.startsWith(prefix));
    if (names.length === 0) return undefined;
    return waiting(reason, `Waiting for its owner to remove the hook ${names.join(", ")}`);
  };

async function rulesOf({ ctx, machine }: Deletion): Promise<MachineDrainRule[]> {
  if (!(await ctx.types.resolve(MachineDrainRule))) return [];
  const rules = await ctx.objects.select(MachineDrainRule, inNamespace, beside(machine, EVERYTHING));
  // Invalid rules are ignored: a misspelt selector would match every Pod, and a rule must not block a deletion.
  const refusal = rules.map((rule) => refusalOf(MachineDrainRule, rule)).find(Boolean);
  if (refusal) await ctx.event({ type: "Warning", reason: "DrainRuleIgnored", message: refusal });
  const valid = rules.filter((rule) => !refusalOf(MachineDrainRule, rule));
  return rulesFor(valid, machine.metadata.labels, ctx.cluster?.labels);
}

interface NodeStep {
  reason: string;
  skippedBy: string;
  timeout: "nodeDrainTimeoutSeconds" | "nodeVolumeDetachTimeoutSeconds";
  startTime: keyof DeletionTimes;
  /** Returns what is left to wait for. */
  attempt(drain: Drain): Promise<string | undefined>;
}

const onNode =
  (step: NodeStep): Step =>
  async (deletion) => {
    const { ctx, machine, link, times } = deletion;
    const { cluster } = ctx;
    const hasNode = link.state === "linked" || (link.state === "unreachable" && machine.status?.nodeRef);
    // Skipped when the whole cluster is being deleted, since evicted Pods could not be rescheduled.
    if (!hasNode || !cluster || cluster.deleting || hasAnnotation(machine, step.skippedBy)) return undefined;
    // A finished step is not repeated: a hook may have stopped the Node's API server, by taking it out of etcd.
    if (times[step.startTime] && conditionOf(machine, "Deleting")?.reason === AT_LAST_HOOK) return undefined;

    const now = ctx.clock.now();
    const startedAt = Date.parse((times[step.startTime] ??= timestamp(now)));
    const leftMs = startedAt + (machine.spec.deletion?.[step.timeout] || Infinity) * 1_000 - now;
    if (leftMs <= 0) return undefined;

    const waitingFor =
      link.state === "linked"
        ? await step.attempt({ ...link, ctx, rules: await rulesOf(deletion) }).catch((error: unknown) => {
            if (isStoreError(error, "Conflict") || !isStoreError(error)) throw error;
            return messageOf(error);
          })
        : `${link.condition.message}. To go on without it, set spec.deletion.${step.timeout} or the annotation ${step.skippedBy}`;
    return waitingFor ? waiting(step.reason, waitingFor, Math.min(RETRY_MS, leftMs)) : undefined;
  };

const part =
  (name: keyof MachineParts, reason: string): Step =>
  async ({ ctx, machine, parts }) => {
    const held = parts[name];
    return held && !(await removePart(ctx, machine, held)) ? waiting(reason, deletionMessageOf(held)) : undefined;
  };

const node: Step = async ({ ctx, machine, link }) => {
  const { cluster, state, clock } = ctx;
  if (link.state === "absent") return undefined;
  const failure =
    link.state === "linked"
      ? await link.workload.store
          .delete(Node, link.node.metadata, { uid: link.node.metadata.uid, signal: ctx.signal })
          .catch(ignoring("Conflict"))
          .then(() => undefined, messageOf)
      : machine.status?.nodeRef && link.condition.message;
  if (!failure || !cluster || cluster.deleting) return undefined;

  const seconds = machine.spec.deletion?.nodeDeletionTimeoutSeconds ?? NODE_DELETION_SECONDS;
  const leftMs = (state.nodeDeletionSince ??= clock.now()) + (seconds || Infinity) * 1_000 - clock.now();
  if (leftMs > 0) return waiting("DeletingNode", failure, Math.min(RETRY_MS, leftMs));
  await ctx.event({ type: "Warning", reason: "NodeLeftBehind", message: `Gave up deleting the Node: ${failure}` });
  return undefined;
};

const BEFORE_TERMINATION: Step[] = [
  hooks(Annotation.preDrainHook, "WaitingForPreDrainHook"),
  onNode({
    reason: "DrainingNode",
    skippedBy: Annotation.excludeDraining,
    timeout: "nodeDrainTimeoutSeconds",
    startTime: "nodeDrainStartTime",
    attempt: drainNode,
  }),
  onNode({
    reason: "WaitingForVolumeDetach",
    skippedBy: Annotation.excludeVolumeWait,
    timeout: "nodeVolumeDetachTimeoutSeconds",
    startTime: "waitForNodeVolumeDetachStartTime",
    attempt: awaitDetachment,
  }),
  hooks(Annotation.preTerminateHook, AT_LAST_HOOK),
];

const DELETING_INFRA = "WaitingForInfrastructureDeletion";
const DELETING_BOOTSTRAP = "WaitingForBootstrapDeletion";

const TERMINATION: Step[] = [part("infra", DELETING_INFRA), part("bootstrap", DELETING_BOOTSTRAP), node];

/** Runs the steps until one has to wait. Returns undefined when the finalizer can be removed. */
export async function advanceDeletion(deletion: Deletion): Promise<WaitingResult | undefined> {
  const reason = conditionOf(deletion.machine, "Deleting")?.reason;
  const terminating = reason === DELETING_INFRA || reason === DELETING_BOOTSTRAP || reason === "DeletingNode";
  for (const step of terminating ? TERMINATION : [...BEFORE_TERMINATION, ...TERMINATION]) {
    const blocker = await step(deletion);
    if (blocker) return blocker;
  }
  return undefined;
}
