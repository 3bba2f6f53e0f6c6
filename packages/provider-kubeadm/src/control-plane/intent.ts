// Finds outdated Machines, and checks that the requested change is safe. Pure.

import { Annotation, createdAt, type Difference, differences, type Machine } from "@ironherd/core/provider";
import type { ConfigSpec } from "../api/config.ts";
import { certificateDaysOf, type ControlPlaneSpec } from "../api/kinds.ts";
import { OwnAnnotation } from "../api/names.ts";
import { minorOf, withPrefix } from "../api/version.ts";
import { configDifferences, digestDifferences, essentialsOf } from "./machine-config.ts";
import { expiryOn, type Origin } from "./origin.ts";

const DAY_MS = 86_400_000;

export const etcdOf = (config: ConfigSpec) => (config.clusterConfiguration?.etcd?.external ? "external" : "local");

export function dueRestart({ rollout }: ControlPlaneSpec, now: number): string | undefined {
  return Date.parse(rollout?.after ?? "") <= now ? rollout?.after : undefined;
}

/** Whether the Machine is older than a `rollout.after` that has come. */
export function isRestarted(spec: ControlPlaneSpec, { machine, digests }: Origin, now: number): boolean {
  const restart = dueRestart(spec, now);
  // The annotation decides where it can, as the store's clock and ours may disagree.
  if (restart === undefined || machine.metadata.annotations?.[Annotation.rolloutAfter] === restart) return false;
  // Cluster API writes no annotation, and makes its first replacement within the same second.
  return digests ? createdAt(machine) <= Date.parse(restart) : createdAt(machine) < Date.parse(restart);
}

/** The edits to `kubeadmConfigSpec` that replace a Machine. What is not known counts as unchanged. */
export function configChanges(spec: ControlPlaneSpec, { machine, config, digests }: Origin): Difference[] {
  const declared = spec.kubeadmConfigSpec;
  const edits = digests && digestDifferences(digests, declared);
  if (edits?.length === 0) return [];
  if (config) return configDifferences(config.spec ?? {}, declared, machine.spec.version ?? spec.version);
  return edits && digestDifferences(digests, essentialsOf(declared)).length > 0 ? edits : [];
}

/** When its certificates are close enough to their end. Without a date, they count as old as the Machine. */
function renewalTime(spec: ControlPlaneSpec, { machine, config }: Origin): number {
  const margin = spec.rollout?.before?.certificatesExpiryDays;
  const expiry = expiryOn(machine) ?? expiryOn(config) ?? createdAt(machine) + certificateDaysOf(spec) * DAY_MS;
  return margin === undefined ? Infinity : expiry - margin * DAY_MS;
}

/** Why a Machine must be replaced. */
export function outdatedBy(spec: ControlPlaneSpec, origin: Origin, now: number): Difference[] {
  const { machine } = origin;
  const template = spec.machineTemplate.spec.infrastructureRef;
  const infrastructure = {
    ...machine.spec.infrastructureRef,
    kind: `${machine.spec.infrastructureRef.kind}Template`,
    name: origin.template ?? template.name,
  };
  const restart = {
    field: "spec.rollout.after",
    from: machine.metadata.annotations?.[Annotation.rolloutAfter],
    to: spec.rollout?.after,
  };
  const expiring = {
    field: "spec.rollout.before.certificatesExpiryDays",
    from: undefined,
    to: spec.rollout?.before?.certificatesExpiryDays,
  };
  return [
    ...differences(withPrefix(machine.spec.version ?? spec.version), withPrefix(spec.version), "spec.version"),
    ...differences(infrastructure, template, "spec.machineTemplate.spec.infrastructureRef"),
    ...configChanges(spec, origin),
    ...(isRestarted(spec, origin, now) ? [restart] : []),
    ...(renewalTime(spec, origin) <= now ? [expiring] : []),
  ];
}

/** How many minor versions a kubelet may be behind its API server. */
const KUBELET_LAG = 3;

const minorIn = (spec: ControlPlaneSpec, machine: Machine) => minorOf(machine.spec.version ?? spec.version);

/** Why no Machine may be made from this spec beside those that exist. */
export function incompatibility(spec: ControlPlaneSpec, machines: readonly Machine[]): string | undefined {
  const etcd = etcdOf(spec.kubeadmConfigSpec);
  if (machines.some(({ metadata }) => (metadata.annotations?.[OwnAnnotation.etcd] ?? etcd) !== etcd)) {
    return "etcd cannot change between local and external: its data would be left behind";
  }
  const wanted = minorOf(spec.version);
  // Going by the oldest lets an upgrade that is only half done be taken back.
  const oldest = Math.min(...machines.map((machine) => minorIn(spec, machine)));
  if (machines.length > 0 && wanted < oldest) return `v1.${oldest} cannot go back to ${spec.version}`;
  if (wanted > oldest + 1)
    return `v1.${oldest} cannot go straight to ${spec.version}: upgrade to v1.${oldest + 1} first`;
  return undefined;
}

/** Why an upgrade has to wait for the workers. */
export async function workerLag(
  spec: ControlPlaneSpec,
  machines: readonly Machine[],
  workers: () => Promise<Machine[]>,
) {
  const lagOf = (machine: Machine) => minorOf(spec.version) - minorIn(spec, machine);
  if (!machines.some((machine) => lagOf(machine) > 0)) return undefined;
  const oldWorker = (await workers()).find((worker) => lagOf(worker) > KUBELET_LAG);
  return (
    oldWorker &&
    `Machine ${oldWorker.metadata.name} is too old for ${spec.version}: upgrade it from ${oldWorker.spec.version} first`
  );
}
