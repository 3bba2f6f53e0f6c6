// Keeps a Machine's KubeadmConfig, and the annotations that say what it was made from.

import { Annotation, controlledBy, type ControlPlaneContext, Label, Machine } from "@ironherd/core/provider";
import { type ControlPlaneSpec, KubeadmConfig } from "../api/kinds.ts";
import { OwnAnnotation } from "../api/names.ts";
import { defaultPortOf, KUBEADM_PORT } from "../bootstrap/bind-port.ts";
import { isInitialized } from "./health.ts";
import { configChanges, dueRestart, etcdOf, isRestarted } from "./intent.ts";
import { actionOf, digestsOf, machineConfig } from "./machine-config.ts";
import { formatDigests, type Origin } from "./origin.ts";

const portOf = ({ machine, config }: Origin, context: ControlPlaneContext) =>
  defaultPortOf(machine, config?.spec, context);

/** The annotations of a new Machine. It keeps the oldest one's default port, until the spec names a port. */
export async function recordOf(spec: ControlPlaneSpec, context: ControlPlaneContext, oldest: Origin | undefined) {
  const config = spec.kubeadmConfigSpec;
  const restart = dueRestart(spec, context.clock.now());
  const inherits = oldest && !config.joinConfiguration?.controlPlane?.localAPIEndpoint?.bindPort;
  return {
    [OwnAnnotation.configDigests]: formatDigests(digestsOf(config)),
    [OwnAnnotation.etcd]: etcdOf(config),
    [OwnAnnotation.defaultBindPort]: String(inherits ? await portOf(oldest, context) : KUBEADM_PORT),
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
  const { machine, config, digests, template, infraMachine } = origin;
  // A restore may still bring the InfraMachine of a Machine that has been launched.
  const assumed =
    infraMachine || !machine.spec.providerID ? spec.machineTemplate.spec.infrastructureRef.name : undefined;
  const known = config !== undefined || !machine.spec.bootstrap.configRef;
  const current = known && configChanges(spec, origin).length === 0;
  return {
    [Annotation.infrastructureTemplate]: template ?? assumed,
    [OwnAnnotation.etcd]: config && etcdOf(config.spec ?? {}),
    [Annotation.rolloutAfter]: digests || isRestarted(spec, origin, now) ? undefined : dueRestart(spec, now),
    ...machine.metadata.annotations,
    // They follow edits that replace nothing, since they decide alone while the config is missing.
    ...(current && { [OwnAnnotation.configDigests]: formatDigests(digestsOf(spec.kubeadmConfigSpec)) }),
  };
}

export async function completeMachine(spec: ControlPlaneSpec, context: ControlPlaneContext, found: Origin) {
  const origin = { ...found, config: await ensureConfig(spec, context, found) };
  const annotations = {
    ...annotationsFor(spec, origin, context.clock.now()),
    [OwnAnnotation.defaultBindPort]: String(await portOf(origin, context)),
  };
  return context.objects.patch(Machine, origin.machine, { metadata: { annotations } });
}
