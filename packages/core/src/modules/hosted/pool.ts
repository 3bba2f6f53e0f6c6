// The objects derived from a NodePool. Nothing here writes, so `plan` runs the same code as the controller.

import { differences } from "../../api/differences.ts";
import { parseDuration } from "../../api/duration.ts";
import { digest, type Fields, nonEmpty, readJson, valueAt } from "../../api/json.ts";
import { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import { MachineHealthCheck } from "../../api/kinds/machine-health-check.ts";
import { Annotation, annotationOf, beside, Finalizer, Label, nameAsLabel } from "../../api/meta.ts";
import type { KubeObject, StringMap } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { propagate } from "../../controllers/shared/propagation.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import { WaitingError } from "../../reconciler/waiting.ts";
import { typeMeta } from "../../sdk/derived.ts";
import type { Desired } from "../../sdk/desired.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { derivedMeta, readKey } from "./derived.ts";
import { type IgnitionConfig, parseIgnition } from "./ignition.ts";
import type { HostedCluster } from "./kinds/hosted-cluster.ts";
import type { NodePool } from "./kinds/node-pool.ts";
import { HostedAnnotation, HostedLabel } from "./names.ts";

export interface Design {
  /**
   * The fields whose change replaces machines, laid out as in the NodePool. They hold only what the user wrote, so
   * upgrading Ironherd or rotating a credential never rolls a pool. Never add a field: names are derived from these.
   */
  intent: { platform: unknown; bootstrap: Fields; version: string | undefined };
  machine: { ref: TypedReference; version: string; spec: Fields; failureDomain?: string };
  bootstrap: { secret: string; own?: IgnitionConfig } | { ref: TypedReference; source: KubeObject };
}

const HASH_LENGTH = 10;

export const poolMeta = ({ metadata, spec }: NodePool, name = metadata.name) =>
  derivedMeta({ namespace: metadata.namespace, name: spec.clusterName }, name, {
    [HostedLabel.nodePool]: metadata.name,
  });

async function designBootstrap(read: Read, pool: NodePool, hosted: HostedCluster) {
  const { ignition, configRef } = pool.spec.bootstrap ?? {};
  const secretFor = (intent: Fields) => `${pool.metadata.name}-user-data-${digest(intent, HASH_LENGTH)}`;
  if (configRef) {
    const source = await read.get(kindOf(configRef), beside(pool, configRef.name));
    if (!source) throw new WaitingError(`${configRef.kind} ${configRef.name} does not exist`);
    const content = digest([configRef.kind, valueAt(source, ["spec"])], HASH_LENGTH);
    const ref = { ...configRef, name: `${pool.metadata.name}-${content}` };
    return { intent: { configRef: content }, bootstrap: { ref, source } };
  }
  if (ignition) {
    const own = parseIgnition(await readKey(read, pool, ignition.name, "value"), ignition.name);
    const intent = { ignition: digest(own, HASH_LENGTH) };
    return { intent, bootstrap: { secret: secretFor(intent), own } };
  }
  const intent = { ignitionEndpoint: hosted.spec.ignitionEndpoint?.url };
  if (intent.ignitionEndpoint) return { intent, bootstrap: { secret: secretFor(intent) } };
  throw new WaitingError(`Set spec.bootstrap, or spec.ignitionEndpoint of HostedCluster ${hosted.metadata.name}`);
}

export async function designPool(
  read: Read,
  registry: KindRegistry,
  pool: NodePool,
  hosted: HostedCluster,
): Promise<Design> {
  const refusal = registry.refusalOf(pool) ?? registry.refusalOf(hosted);
  if (refusal) throw new WaitingError(refusal);
  const { platform: declared, arch: architecture = "amd64", version = hosted.spec.version } = pool.spec;
  const { platform, machine: actuator } = registry.providerOfPlatform(declared.type) ?? {};
  const required = hosted.spec.platform.type;
  if (!platform || !actuator || declared.type !== required)
    throw new WaitingError(`spec.platform.type must be ${required}, as in HostedCluster ${hosted.metadata.name}`);

  const { intent: bootstrapIntent, bootstrap }: { intent: Fields; bootstrap: Design["bootstrap"] } =
    await designBootstrap(read, pool, hosted);
  const format = "secret" in bootstrap ? "ignition" : undefined;
  const written = declared[platform.field] ?? {};
  const name = `${pool.metadata.name}-${digest([written, format], HASH_LENGTH)}`;
  const ref = { apiGroup: actuator.kind.group, kind: `${actuator.kind.kind}Template`, name };
  const machine = platform.machine(platform.poolSettings.parse(written), { architecture, format });
  const intent = { platform: { [platform.field]: written }, bootstrap: bootstrapIntent, version };
  return { intent, machine: { ref, version: actuator.kind.version, ...machine }, bootstrap };
}

const inSeconds = (duration: string | undefined) =>
  duration === undefined ? undefined : Math.ceil(parseDuration(duration)! / 1_000);

function replicasFor({ spec: { replicas, autoScaling } }: NodePool, present = 0): number {
  return autoScaling ? Math.min(Math.max(present, autoScaling.min), autoScaling.max) : (replicas ?? present);
}

const CAPACITY = "capacity.cluster-autoscaler.kubernetes.io";

const listed = (entries: string[]) => entries.join() || undefined;
const labelList = ({ spec }: NodePool) => listed(Object.entries(spec.nodeLabels ?? {}).map((pair) => pair.join("=")));

/** The labels and taints tell the autoscaler which Pods the first Node of an empty pool could run. */
function autoscalerHints(pool: NodePool): Record<string, string | undefined> {
  const { autoScaling, taints = [] } = pool.spec;
  if (!autoScaling) return {};
  return {
    [Annotation.minSize]: String(autoScaling.min),
    [Annotation.maxSize]: String(autoScaling.max),
    [`${CAPACITY}/labels`]: labelList(pool),
    [`${CAPACITY}/taints`]: listed(taints.map(({ key, value = "", effect }) => `${key}=${value}:${effect}`)),
  };
}

const defined = (map: Record<string, string | undefined>) =>
  Object.fromEntries(Object.entries(map).filter(([, value]) => value !== undefined)) as StringMap;

function deploymentSpec(pool: NodePool, design: Design, present?: number): MachineDeployment["spec"] {
  const { intent, machine, bootstrap } = design;
  const { clusterName, taints, management: { replace } = {}, nodeDrainTimeout, nodeVolumeDetachTimeout } = pool.spec;
  const matchLabels = { [Label.clusterName]: clusterName, [HostedLabel.nodePool]: pool.metadata.name };
  return {
    clusterName,
    replicas: replicasFor(pool, present),
    selector: { matchLabels },
    rollout: replace && {
      strategy: { type: replace.strategy ?? "RollingUpdate", rollingUpdate: nonEmpty(replace.rollingUpdate) },
    },
    template: {
      metadata: { labels: matchLabels, annotations: nonEmpty(defined({ [Annotation.nodeLabels]: labelList(pool) })) },
      spec: {
        clusterName,
        version: intent.version,
        failureDomain: machine.failureDomain,
        infrastructureRef: machine.ref,
        bootstrap: "secret" in bootstrap ? { dataSecretName: bootstrap.secret } : { configRef: bootstrap.ref },
        taints: nonEmpty(taints)?.map((taint) => ({ ...taint, propagation: "Always" })),
        deletion: nonEmpty({
          nodeDrainTimeoutSeconds: inSeconds(nodeDrainTimeout),
          nodeVolumeDetachTimeoutSeconds: inSeconds(nodeVolumeDetachTimeout),
        }),
      },
    },
  };
}

/** The value of the pause annotation if `pausedUntil` set it. The controller removes only this value. */
export const HELD = "NodePool";

/** The annotations that end the hold of `pausedUntil`, and leave a user's own pause. */
export const unheld = (deployment: MachineDeployment | undefined) =>
  deployment && annotationOf(deployment, Annotation.paused) === HELD ? { [Annotation.paused]: null } : undefined;

function desiredDeployment(pool: NodePool, design: Design, present: MachineDeployment | undefined): Desired {
  const metadata = poolMeta(pool);
  const own = defined({
    ...autoscalerHints(pool),
    [HostedAnnotation.poolIntent]: JSON.stringify(design.intent),
    [HostedAnnotation.poolGeneration]: String(pool.metadata.generation),
  });
  const annotations = { ...propagate(present ?? { metadata }, { annotations: own }).annotations, ...unheld(present) };
  return {
    object: {
      ...typeMeta(MachineDeployment),
      metadata: { ...metadata, annotations, finalizers: [Finalizer.machineDeployment] },
      spec: deploymentSpec(pool, design, present?.spec.replicas),
    },
    // `rollout restart` on the MachineDeployment is the way to replace a pool's machines as they are.
    preserves: ["spec.rollout.after"],
    causes: differences(readJson(present && annotationOf(present, HostedAnnotation.poolIntent)), design.intent, "spec"),
  };
}

/** Returns the derived objects in write order. A template is never updated, since its name is a hash of its source. */
export function expandPool(pool: NodePool, design: Design, present: MachineDeployment | undefined): Desired[] {
  const { machine, bootstrap } = design;
  const template = (apiVersion: string, { kind, name }: TypedReference, spec: unknown): Desired => ({
    object: { apiVersion, kind, metadata: poolMeta(pool, name), spec },
    owns: [],
  });
  return [
    template(`${machine.ref.apiGroup}/${machine.version}`, machine.ref, { template: { spec: machine.spec } }),
    ...("source" in bootstrap
      ? [template(bootstrap.source.apiVersion, bootstrap.ref, valueAt(bootstrap.source, ["spec"]))]
      : []),
    desiredDeployment(pool, design, present),
    ...(pool.spec.management?.autoRepair ? [{ object: healthCheckFor(pool) }] : []),
  ];
}

const MINUTE = 60;

/** More than two unhealthy machines at once point to a cause that replacing them would not cure. */
const healthCheckFor = (pool: NodePool) => ({
  ...typeMeta(MachineHealthCheck),
  metadata: poolMeta(pool),
  spec: {
    clusterName: pool.spec.clusterName,
    selector: { matchLabels: { [Label.deploymentName]: nameAsLabel(pool.metadata.name) } },
    checks: {
      nodeStartupTimeoutSeconds: 20 * MINUTE,
      unhealthyNodeConditions: [
        { type: "Ready", status: "False", timeoutSeconds: 8 * MINUTE },
        { type: "Ready", status: "Unknown", timeoutSeconds: 8 * MINUTE },
      ],
    },
    remediation: { triggerIf: { unhealthyLessThanOrEqualTo: 2 } },
  } satisfies MachineHealthCheck["spec"],
});
