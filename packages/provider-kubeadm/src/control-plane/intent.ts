// Finds outdated Machines, and checks that the requested change is safe. Pure.

import { Annotation, createdAt, type Difference, differences, digest, type Machine } from "@ironherd/core/provider";
import { certificateDaysOf, type ControlPlaneSpec, hasExternalEtcd } from "../api/kinds.ts";
import { isMapping, prune } from "../api/prune.ts";
import { minorOf, withPrefix } from "../api/version.ts";

/** `field=digest,...` for the `kubeadmConfigSpec` that a Machine was made from. Digests, as the fields hold secrets. */
export const CONFIG_DIGESTS = "ironherd.io/kubeadm-config";
/** "local" or "external". */
const ETCD = "ironherd.io/etcd";

const DAY_MS = 86_400_000;

/** v1beta1 had mappings where v1beta2 has these lists, so their order must not count. */
function withArgsAsMappings(value: unknown): unknown {
  if (!isMapping(value)) return value;
  const fields = Object.entries(value).map(([key, field]) =>
    /extraArgs$/i.test(key) && Array.isArray(field)
      ? [key, field.map((arg) => digest(arg, 16)).toSorted()]
      : [key, withArgsAsMappings(field)],
  );
  return Object.fromEntries(fields);
}

function digestsOf({ kubeadmConfigSpec: { format, ...rest } }: ControlPlaneSpec): Record<string, string> {
  const declared = prune({ ...rest, format: format === "cloud-config" ? undefined : format });
  return Object.fromEntries(
    Object.entries(declared).map(([field, value]) => [field, digest(withArgsAsMappings(value), 12)]),
  );
}

const etcdOf = (spec: ControlPlaneSpec) => (hasExternalEtcd(spec) ? "external" : "local");

function dueRestart({ rollout }: ControlPlaneSpec, now: number): string | undefined {
  return Date.parse(rollout?.after ?? "") <= now ? rollout?.after : undefined;
}

/** The annotations that say what a Machine was made from. */
export function recordOf(spec: ControlPlaneSpec, now: number): Record<string, string> {
  const restart = dueRestart(spec, now);
  const digests = Object.entries(digestsOf(spec)).map((entry) => entry.join("="));
  return {
    [CONFIG_DIGESTS]: digests.toSorted().join(),
    [ETCD]: etcdOf(spec),
    ...(restart && { [Annotation.rolloutAfter]: restart }),
  };
}

/** When its certificates are close enough to their end. They are a little younger than the Machine. */
function renewalTime(spec: ControlPlaneSpec, machine: Machine): number {
  const margin = spec.rollout?.before?.certificatesExpiryDays;
  return margin === undefined ? Infinity : createdAt(machine) + (certificateDaysOf(spec) - margin) * DAY_MS;
}

/** Why a Machine must be replaced. What another manager made it from is not known, and counts as unchanged. */
export function outdatedBy(spec: ControlPlaneSpec, machine: Machine, now: number): Difference[] {
  const annotations = machine.metadata.annotations ?? {};
  const recorded = annotations[CONFIG_DIGESTS]?.split(",").filter(Boolean);
  const digests = recorded && Object.fromEntries(recorded.map((entry) => entry.split("=") as [string, string]));
  const template = spec.machineTemplate.spec.infrastructureRef;
  const infrastructure = {
    ...machine.spec.infrastructureRef,
    kind: `${machine.spec.infrastructureRef.kind}Template`,
    name: annotations[Annotation.infrastructureTemplate] ?? template.name,
  };
  const restart = dueRestart(spec, now);
  // The annotation decides where it can, as the store's clock and ours may disagree.
  const restarted =
    restart && annotations[Annotation.rolloutAfter] !== restart && createdAt(machine) <= Date.parse(restart);
  const expiring = {
    field: "spec.rollout.before.certificatesExpiryDays",
    from: undefined,
    to: spec.rollout?.before?.certificatesExpiryDays,
  };
  return [
    ...differences(withPrefix(machine.spec.version ?? spec.version), withPrefix(spec.version), "spec.version"),
    ...differences(infrastructure, template, "spec.machineTemplate.spec.infrastructureRef"),
    ...(digests ? differences(digests, digestsOf(spec), "spec.kubeadmConfigSpec") : []),
    ...(restarted ? [{ field: "spec.rollout.after", from: annotations[Annotation.rolloutAfter], to: restart }] : []),
    ...(renewalTime(spec, machine) <= now ? [expiring] : []),
  ];
}

/** How many minor versions a kubelet may be behind its API server. */
const KUBELET_LAG = 3;

const minorIn = (spec: ControlPlaneSpec, machine: Machine) => minorOf(machine.spec.version ?? spec.version);

/** Why no Machine may be made from this spec beside those that exist. */
export function incompatibility(spec: ControlPlaneSpec, machines: readonly Machine[]): string | undefined {
  if (machines.some(({ metadata }) => (metadata.annotations?.[ETCD] ?? etcdOf(spec)) !== etcdOf(spec))) {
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
