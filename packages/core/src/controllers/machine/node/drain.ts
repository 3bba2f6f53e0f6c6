// Drains a Node. Pods are read from the API server when needed, and never cached.

import { conditionOf } from "../../../api/conditions.ts";
import { messageOf } from "../../../api/errors.ts";
import { Namespace, Node } from "../../../api/kinds/builtin.ts";
import type { MachineDrainRule } from "../../../api/kinds/machine-drain-rule.ts";
import {
  DaemonSet,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  VolumeAttachment,
} from "../../../api/kinds/workload.ts";
import { beside, compareText, controllerOf, isDeleting, keyOf } from "../../../api/meta.ts";
import { someOf } from "../../../api/words.ts";
import type { ReconcileContext } from "../../../runtime/controller.ts";
import { inParallel } from "../../../runtime/parallel.ts";
import type { Connected } from "../../../sdk/workload.ts";
import { isStoreError } from "../../../store/errors.ts";
import { nextBatch, treatmentOf } from "./drain-rules.ts";

export interface Drain {
  ctx: ReconcileContext;
  workload: Connected;
  node: Node;
  rules: readonly MachineDrainRule[];
}

async function podsOn({ workload: { objects }, node, rules }: Drain) {
  const pods = await objects.fetchAll(Pod, { fields: { "spec.nodeName": node.metadata.name } });
  const byNamespaceLabels = rules.some(({ spec }) => spec.pods?.some(({ namespaceSelector }) => namespaceSelector));
  const namespaces = pods.length > 0 && byNamespaceLabels ? await objects.fetchAll(Namespace, {}) : [];
  const labelsByNamespace = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  const treated = pods.map(async (pod) => {
    const owner = controllerOf(pod);
    const daemonSet = owner?.kind === DaemonSet.kind && (await objects.fetch(DaemonSet, beside(pod, owner.name)));
    const namespaceLabels = labelsByNamespace.get(pod.metadata.namespace ?? "");
    return { pod, ...treatmentOf({ pod, namespaceLabels, hasLiveDaemonSet: Boolean(daemonSet) }, rules) };
  });
  return Promise.all(treated);
}

/** No kubelet is left to confirm that a Pod has stopped. */
const isUnreachable = (node: Node) => conditionOf(node, "Ready")?.status === "Unknown";

/** Tries to evict the Pod, and describes its state afterwards. */
async function evict({ ctx, workload: { store }, node }: Drain, pod: Pod): Promise<{ refused: boolean; text: string }> {
  const title = `Pod ${keyOf(pod.metadata)}`;
  const options = {
    uid: pod.metadata.uid,
    gracePeriodSeconds: isUnreachable(node) ? 1 : undefined,
    signal: ctx.signal,
  };
  try {
    if (!isDeleting(pod))
      await (store.evict ? store.evict(pod.metadata, options) : store.delete(Pod, pod.metadata, options));
  } catch (error) {
    if (!isStoreError(error)) throw error;
    if (!isStoreError(error, "NotFound", "Conflict"))
      return { refused: true, text: `${title} cannot be evicted: ${messageOf(error)}` };
  }
  return { refused: false, text: `${title} is terminating` };
}

/** Takes the next step, and returns what is left to wait for. */
export async function drainNode(drain: Drain): Promise<string | undefined> {
  const { ctx, workload, node } = drain;
  await workload.objects.patch(Node, node, { spec: { unschedulable: true } });

  const abandoned = (pod: Pod) =>
    isUnreachable(node) && Date.parse(pod.metadata.deletionTimestamp ?? "") < ctx.clock.now() - 1_000;
  const batch = nextBatch((await podsOn(drain)).filter(({ pod }) => !abandoned(pod)));
  const waits: { refused: boolean; text: string }[] = [];
  await inParallel(batch, async ({ pod, behavior }) => {
    const running = { refused: false, text: `Pod ${keyOf(pod.metadata)} has to complete` };
    waits.push(behavior === "Drain" ? await evict(drain, pod) : running);
  });
  if (waits.length === 0) return undefined;
  const refusedFirst = waits.toSorted((a, b) => Number(b.refused) - Number(a.refused) || compareText(a.text, b.text));
  return `Draining Node ${node.metadata.name}: ${someOf(refusedFirst.map(({ text }) => text))}`;
}

/** Names of the volumes of Pods that stay, as PersistentVolumes and as the Node's status spells them. */
async function volumesThatStay(drain: Drain): Promise<Set<string>> {
  const { objects } = drain.workload;
  const names = new Set<string>();
  for (const { pod } of (await podsOn(drain)).filter(({ behavior }) => behavior === "Skip")) {
    for (const { persistentVolumeClaim: source } of pod.spec?.volumes ?? []) {
      const claim = source && (await objects.fetch(PersistentVolumeClaim, beside(pod, source.claimName)));
      const name = claim?.spec?.volumeName;
      if (!name) continue;
      const csi = (await objects.fetch(PersistentVolume, { name }))?.spec?.csi;
      names.add(name);
      if (csi) names.add(`kubernetes.io/csi/${csi.driver}^${csi.volumeHandle}`);
    }
  }
  return names;
}

/** Returns what is left to wait for. */
export async function awaitDetachment(drain: Drain): Promise<string | undefined> {
  const { workload, node } = drain;
  const attachments = await workload.objects.fetchAll(VolumeAttachment, {});
  const onNode = attachments.filter(({ spec }) => spec.nodeName === node.metadata.name);
  const attached = [
    ...(node.status?.volumesAttached ?? []).map(({ name }) => name),
    ...onNode.flatMap(({ spec }) => spec.source.persistentVolumeName || []),
  ];
  const staying = attached.length > 0 ? await volumesThatStay(drain) : undefined;
  const awaited = attached.filter((name) => !staying?.has(name)).toSorted();
  return awaited.length > 0 ? `Waiting for Node ${node.metadata.name} to detach ${someOf(awaited)}` : undefined;
}
