// Keeps a Machine's KubeadmConfig, and the annotations that say what it was made from.

import { Annotation, controlledBy, type ControlPlaneContext, Label, Machine } from "@ironherd/core/provider";
import { type ControlPlaneSpec, KubeadmConfig } from "../api/kinds.ts";
import { isInitialized } from "./health.ts";
import { configChanges, dueRestart, etcdOf, isRestarted } from "./intent.ts";
import { actionOf, digestsOf, machineConfig } from "./machine-config.ts";
import { CONFIG_DIGESTS, ETCD, formatDigests, type Origin } from "./origin.ts";

/** The annotations of a Machine that is made from this spec. */
export function recordOf(spec: ControlPlaneSpec, now: number): Record<string, string> {
  const restart = dueRestart(spec, now);
  return {
    [CONFIG_DIGESTS]: formatDigests(digestsOf(spec.kubeadmConfigSpec)),
    [ETCD]: etcdOf(spec.kubeadmConfigSpec),
    ...(restart && { [Annotation.rolloutAfter]: restart }),
  };
}

/** A Machine is created before its KubeadmConfig, so a crash between the two leaves nothing without an owner. */
async function ensureConfig(spec: ControlPlaneSpec, context: ControlPlaneContext, { machine, config }: Origin) {
  const { objects, cluster } = context;
  const { version = spec.version, bootstrap } = machine.spec;
  if (bootstrap.dataSecretName === undefined) {
    if (config || !bootstrap.configRef) return config;
    const metadata = {
      namespace: cluster.namespace,
      name: bootstrap.configRef.name,
      labels: { [Label.clusterName]: cluster.name },
      ownerReferences: [controlledBy(machine)],
    };
    const action = (await isInitialized(context)) ? "join" : "init";
    return objects.create(KubeadmConfig, { metadata, spec: machineConfig(spec.kubeadmConfigSpec, version, action) });
  }
  if (!config?.spec) return config;
  // Cluster API would replace a Machine whose config has another form. The data is made, so the edit changes no server.
  const { clusterConfiguration, joinConfiguration } = machineConfig(config.spec, version, actionOf(config.spec));
  const joining = joinConfiguration && { joinConfiguration, initConfiguration: null };
  return objects.patch(KubeadmConfig, config, { spec: { clusterConfiguration, ...joining } });
}

/** Records only what is true of the Machine, so that a rollout which another manager began goes on. */
function annotationsFor(spec: ControlPlaneSpec, origin: Origin, now: number) {
  const { machine, config, digests, template } = origin;
  const known = config !== undefined || !machine.spec.bootstrap.configRef;
  const current = known && configChanges(spec, origin).length === 0;
  return {
    [Annotation.infrastructureTemplate]: template ?? spec.machineTemplate.spec.infrastructureRef.name,
    [ETCD]: config && etcdOf(config.spec ?? {}),
    [Annotation.rolloutAfter]: digests || isRestarted(spec, origin, now) ? undefined : dueRestart(spec, now),
    ...machine.metadata.annotations,
    // They follow edits that replace nothing, since they decide alone while the config is missing.
    ...(current && { [CONFIG_DIGESTS]: formatDigests(digestsOf(spec.kubeadmConfigSpec)) }),
  };
}

export async function completeMachine(spec: ControlPlaneSpec, context: ControlPlaneContext, found: Origin) {
  const origin = { ...found, config: await ensureConfig(spec, context, found) };
  const annotations = annotationsFor(spec, origin, context.clock.now());
  return context.objects.patch(Machine, origin.machine, { metadata: { annotations } });
}
