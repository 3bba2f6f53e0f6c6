// Copies a cluster's cloud config into the workload cluster, where its cloud controller reads it.

import { conditionOf, type ConditionUpdate, no, yes } from "../../../api/conditions.ts";
import { messageOf } from "../../../api/errors.ts";
import { ConfigMap, normalizeSecret, Secret } from "../../../api/kinds/builtin.ts";
import { Cluster } from "../../../api/kinds/cluster.ts";
import { Label, labelOf, MANAGED_BY_IRONHERD, titleOf } from "../../../api/meta.ts";
import type { Draft, KubeObject, ResourceType } from "../../../api/object.ts";
import type { Workloads } from "../../../controllers/shared/workloads.ts";
import { defineController } from "../../../reconciler/define-controller.ts";
import { statusWith } from "../../../reconciler/status.ts";
import { WaitingError } from "../../../reconciler/waiting.ts";
import type { Client } from "../../../runtime/client.ts";
import type { ReconcileContext } from "../../../runtime/controller.ts";
import { done, wait } from "../../../runtime/work-queue.ts";
import { reconcileDerived, typeMeta } from "../../../sdk/derived.ts";
import type { KindRegistry } from "../../../sdk/provider.ts";
import { isStoreError } from "../../../store/errors.ts";
import { readCloudConfig } from "./cluster.ts";
import { CLOUD_CONFIG_KEY, CLOUD_CONFIG_PATH } from "./flags.ts";

const CONDITION = "CloudConfigDelivered";
const RETRY_MS = 10_000;

const inSystem = (name: string) => ({
  namespace: "kube-system",
  name,
  labels: { [Label.managedBy]: MANAGED_BY_IRONHERD },
});

async function deliver<T extends KubeObject>(workload: Client, type: ResourceType<T>, draft: Draft<NoInfer<T>>) {
  const present = await workload.get(type, draft.metadata);
  if (!present) return void (await workload.create(type, draft));
  if (labelOf(present, Label.managedBy) !== MANAGED_BY_IRONHERD)
    throw new WaitingError(`The cluster's ${titleOf(present)} is someone else's: delete it to have it replaced`);
  const desired = { object: { ...typeMeta(type), ...draft }, owns: ["data", "binaryData"] };
  await workload.patch(type, present, reconcileDerived(desired, present));
}

export function cloudConfigDelivery(registry: KindRegistry, workloads: Workloads) {
  /** Undefined where nothing is asked for. What was delivered earlier stays, as a cloud controller may need it. */
  async function attempt(cluster: Cluster, ctx: ReconcileContext): Promise<ConditionUpdate | undefined> {
    const config = await readCloudConfig(ctx, registry, cluster.metadata);
    if (!config) return undefined;
    const workload = workloads.of(ctx, cluster.metadata);
    if (workload.state === "connecting") return conditionOf(cluster, CONDITION) as ConditionUpdate | undefined;
    if (workload.state === "disconnected") return no("NotDelivered", `Cannot reach the cluster: ${workload.reason}`);

    const { binaryData, secretFiles, cloud } = config;
    const data = { [CLOUD_CONFIG_KEY]: "", ...config.data };
    await deliver(workload.objects, ConfigMap, { metadata: inSystem("cloud-config"), data, binaryData });
    if (cloud) {
      const stringData = { ...data, ...secretFiles };
      const secret = { metadata: inSystem("cloud-config"), data: binaryData, stringData };
      await deliver(workload.objects, Secret, normalizeSecret(secret));
      const flags = { CLOUD_PROVIDER: cloud, CLOUD_CONFIG: CLOUD_CONFIG_PATH };
      await deliver(workload.objects, ConfigMap, { metadata: inSystem("cloud-controller-flags"), data: flags });
    }
    return yes("Delivered");
  }

  async function reconcile(cluster: Cluster, ctx: ReconcileContext) {
    const condition = await attempt(cluster, ctx).catch((error: unknown) => {
      if (ctx.signal.aborted || isStoreError(error, "Conflict", "AlreadyExists")) throw error;
      return no("NotDelivered", messageOf(error));
    });
    const earlier = conditionOf(cluster, CONDITION);
    if (!condition && !earlier) return done;
    await ctx.objects.setStatus(Cluster, cluster, statusWith(ctx, cluster, { [CONDITION]: condition }));
    if (condition?.status === "True" && earlier?.status !== "True")
      await ctx.event({ type: "Normal", reason: CONDITION, message: "The cloud config is in kube-system" });
    return condition?.status === "False" ? wait(RETRY_MS) : done;
  }
  return defineController({ name: "cloud-config", for: Cluster, pause: "skip", restMs: 100, reconcile });
}
