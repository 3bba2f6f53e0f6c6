// The spec that a control plane's Machines were made from, by which it is repaired while its own cannot be applied.

import { Annotation, type ControlPlaneContext, type Machine, refusalOf } from "@ironherd/core/provider";
import { type ControlPlaneSpec, hasExternalEtcd, KubeadmConfig, KubeadmControlPlane } from "../api/kinds.ts";
import { CONFIG_DIGESTS, recordOf } from "./intent.ts";

/** A new version often comes with a new image and new commands, so those are the Machine's too. */
function likeMachine({ object }: ControlPlaneContext, machine: Machine, kubeadmConfigSpec: unknown) {
  const { machineTemplate, version } = object.spec;
  const { infrastructureRef } = machineTemplate.spec;
  const { apiGroup, kind } = machine.spec.infrastructureRef;
  const name = machine.metadata.annotations?.[Annotation.infrastructureTemplate];
  const template = name === undefined ? infrastructureRef : { apiGroup, kind: `${kind}Template`, name };
  return {
    ...object.spec,
    version: machine.spec.version ?? version,
    machineTemplate: { ...machineTemplate, spec: { ...machineTemplate.spec, infrastructureRef: template } },
    kubeadmConfigSpec,
    rollout: undefined,
  };
}

/** An even number with local etcd says nothing of the size that was wanted, so the present one is made odd. */
const sizeOf = (spec: ControlPlaneSpec, machines: readonly Machine[]) =>
  spec.replicas % 2 === 1 || hasExternalEtcd(spec) ? spec.replicas : machines.length + ((machines.length + 1) % 2);

/** That of the newest Machine that has joined. Undefined where it is not known, or is refused as well. */
export async function runningSpec(context: ControlPlaneContext): Promise<ControlPlaneSpec | undefined> {
  const { object, objects, cluster, machines, clock } = context;
  const model = machines.findLast(({ status }) => status?.nodeRef);
  if (!model) return undefined;
  const recorded = model.metadata.annotations?.[CONFIG_DIGESTS];
  const name = model.spec.bootstrap.configRef?.name;
  const own = name === undefined ? undefined : await objects.get(KubeadmConfig, { namespace: cluster.namespace, name });

  for (const config of [(object as KubeadmControlPlane).spec.kubeadmConfigSpec, own?.spec]) {
    const declared = likeMachine(context, model, config);
    const spec = KubeadmControlPlane.spec.safeParse(declared).data;
    // Another manager writes a token into its Machines' configs, so one counts only if it matches the record.
    if (!spec || (recorded !== undefined && recordOf(spec, clock.now())[CONFIG_DIGESTS] !== recorded)) continue;
    const replicas = sizeOf(spec, machines);
    if (!refusalOf(KubeadmControlPlane, { metadata: object.metadata, spec: { ...declared, replicas } }))
      return { ...spec, replicas };
    if (recorded === undefined) break;
  }
  return undefined;
}
