// The spec that a control plane's Machines were made from, by which it is repaired while its own cannot be applied.

import { type ControlPlane, type ControlPlaneContext, type Machine, refusalOf } from "@ironherd/core/provider";
import type { ConfigSpec } from "../api/config.ts";
import { type ControlPlaneSpec, hasExternalEtcd, KubeadmConfig, KubeadmControlPlane } from "../api/kinds.ts";
import { prune } from "../api/prune.ts";
import { configChanges } from "./intent.ts";
import { actionOf, asJoining, digestDifferences, digestsOf } from "./machine-config.ts";
import type { Origin } from "./origin.ts";

/** A new version often comes with a new image and new commands, so those are the Machine's too. */
function likeMachine(object: ControlPlane, { machine, template: name }: Origin, kubeadmConfigSpec: unknown) {
  const { machineTemplate, version } = object.spec;
  const { infrastructureRef } = machineTemplate.spec;
  const { apiGroup, kind } = machine.spec.infrastructureRef;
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

/** The Machine's own config, made fit for another Machine to join with. */
function reusedConfig({ config, digests }: Origin, declared: ConfigSpec): ConfigSpec | undefined {
  const own = KubeadmConfig.spec.safeParse(config?.spec).data;
  if (!config || !own) return undefined;
  const unedited = digests && digests.joinConfiguration === digestsOf(declared).joinConfiguration;
  // `kubeadm join` has other phases than `kubeadm init`.
  const likeFirst = { ...asJoining(own).joinConfiguration, skipPhases: undefined };
  const join = actionOf(own) === "join" ? own.joinConfiguration : unedited ? declared.joinConfiguration : likeFirst;
  // Cluster API writes each Machine's own token there.
  return prune({ ...own, joinConfiguration: { ...join, discovery: declared.joinConfiguration?.discovery } });
}

/** That of the newest Machine that has joined. Undefined where it is not known, or is refused as well. */
export function runningSpec(
  declared: ControlPlaneSpec,
  { object, machines }: ControlPlaneContext,
  origins: readonly Origin[],
): ControlPlaneSpec | undefined {
  const model = origins.findLast(({ machine }) => machine.status?.nodeRef);
  if (!model) return undefined;
  const config = declared.kubeadmConfigSpec;
  const edits = model.digests ? digestDifferences(model.digests, config) : configChanges(declared, model);
  const written = (object as KubeadmControlPlane).spec.kubeadmConfigSpec;
  const kubeadmConfigSpec = edits.length === 0 ? (written ?? {}) : reusedConfig(model, config);
  const like = kubeadmConfigSpec && likeMachine(object, model, kubeadmConfigSpec);
  const spec = KubeadmControlPlane.spec.safeParse(like).data;
  if (!spec) return undefined;
  const replicas = sizeOf(spec, machines);
  const refused = refusalOf(KubeadmControlPlane, { metadata: object.metadata, spec: { ...like, replicas } });
  return refused ? undefined : { ...spec, replicas };
}
