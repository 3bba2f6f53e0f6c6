// Upstream's preflight checks: a set creates and repairs Machines only while its control plane would let them join.

import { type ContractObject, isControlPlaneInitialized } from "../../api/contract.ts";
import type { MachineDeployment } from "../../api/kinds/machine-deployment.ts";
import type { MachineSet } from "../../api/kinds/machine-set.ts";
import { isControlPlane, Machine } from "../../api/kinds/machine.ts";
import { Annotation, annotationOf, beside, BOOTSTRAP_API } from "../../api/meta.ts";
import type { KubeObject, ObjectRef } from "../../api/object.ts";
import type { TypedReference } from "../../api/schema.ts";
import { kindOf, type Read } from "../../reconciler/read.ts";
import { isActuator } from "../../sdk/control-plane.ts";
import type { KindRegistry } from "../../sdk/provider.ts";

type Pool = MachineSet | MachineDeployment;

type Versioned = ContractObject & {
  spec?: { version?: string };
  status?: { version?: string; versions?: { version: string }[] };
};

export interface ControlPlaneFacts {
  title: string;
  /** The version that workers must suit. Absent if the object does not exist. */
  version?: string;
  /** What it is busy with. */
  unstable?: string;
  /** An upgrade that cannot begin, because these workers would be too old for it. */
  deferred?: { version: string; workers: Machine[] };
}

/** How many minor versions a kubelet may be behind its API server. */
const KUBELET_LAG = 3;

/** NaN for text that is no version, which then fails no check. */
const minorOf = (version = "") => Number(/^v?\d+\.(\d+)/.exec(version)?.[1]);
const patchOf = (version: string) => Number(/^v?\d+\.\d+\.(\d+)/.exec(version)?.[1] ?? 0);

export const isTooOld = (worker: string | undefined, controlPlane: string) =>
  minorOf(controlPlane) - minorOf(worker) > KUBELET_LAG;

/** Undefined where there is nothing to check: the cluster names no control plane, or that declares no version. */
export async function readControlPlane(
  read: Read,
  cluster: ObjectRef,
  ref: TypedReference | undefined,
  registry: KindRegistry,
): Promise<ControlPlaneFacts | undefined> {
  if (!ref) return undefined;
  const title = `${ref.kind} ${ref.name}`;
  const object = await read.get<Versioned>(kindOf(ref), { namespace: cluster.namespace, name: ref.name });
  if (!object) return { title, unstable: "does not exist" };
  const version = object.spec?.version;
  if (!version) return undefined;

  const running = object.status?.versions?.[0]?.version ?? object.status?.version;
  // Ours reports a version before it has started, and after a restore the reverse. Another may report only one of them.
  const signs = [Boolean(running), isControlPlaneInitialized(object)];
  const started = isActuator(registry.providerOf(kindOf(ref))?.controlPlane)
    ? !signs.includes(false)
    : signs.includes(true);
  if (!started) return { title, version, unstable: "is provisioning" };
  if (!running) return { title, version };

  const step = minorOf(version) - minorOf(running);
  const upgrades = (step === 1 || (step === 0 && patchOf(version) > patchOf(running))) && !registry.refusalOf(object);
  if (!upgrades) return { title, version: running };
  // The control plane waits for these workers, so holding their replacements would be a deadlock.
  const machines = step > 0 ? await read.list(Machine, cluster) : [];
  const workers = machines.filter((one) => !isControlPlane(one) && isTooOld(one.spec.version, version));
  return workers.length > 0
    ? { title, version: running, deferred: { version, workers } }
    : { title, version, unstable: `is upgrading from ${running} to ${version}` };
}

/** Each check, under upstream's name, with its failure if there is one. */
function checks({ title, version, unstable, deferred }: ControlPlaneFacts, pool: Pool) {
  const { version: own, bootstrap } = pool.spec.template.spec;
  const lag = minorOf(version) - minorOf(own);
  const usesKubeadm =
    bootstrap.configRef?.kind === "KubeadmConfigTemplate" && bootstrap.configRef.apiGroup === BOOTSTRAP_API;
  const raise = deferred
    ? `its upgrade waits for Machine ${deferred.workers[0]?.metadata.name}, so first bring that to ${version}`
    : `first raise spec.version of ${title}, one minor version at a time`;
  const newer = lag < 0 && `${own} is newer than the control plane's ${version}: ${raise}`;
  const behind = (how: string) =>
    `${own} is ${how} the control plane's ${version}: set the pool's version to ${version}`;
  return {
    KubernetesVersionSkew: newer || (lag > KUBELET_LAG && behind(`more than ${KUBELET_LAG} minor versions behind`)),
    KubeadmVersionSkew: usesKubeadm && (newer || (lag > 0 && behind("too old for kubeadm to join"))),
    ControlPlaneIsStable: unstable && `${title} ${unstable}: wait until it runs as declared`,
  };
}

/** Why the pool may not create or repair a Machine. Its bootstrap template may name the checks to skip in its place. */
export function preflightFailure(
  controlPlane: ControlPlaneFacts | undefined,
  pool: Pool,
  template: KubeObject | undefined,
) {
  const names =
    annotationOf(pool, Annotation.skipPreflight) || (template && annotationOf(template, Annotation.skipPreflight));
  const skipped = names?.split(",").map((name) => name.trim()) ?? [];
  if (!controlPlane || skipped.includes("All")) return undefined;
  const failed = Object.entries(checks(controlPlane, pool)).find(
    ([name, failure]) => failure && !skipped.includes(name),
  );
  return failed && `${failed[1]}, or add ${failed[0]} to the pool's annotation ${Annotation.skipPreflight}`;
}

export async function bootstrapTemplateOf(read: Read, pool: Pool) {
  const ref = pool.spec.template.spec.bootstrap.configRef;
  return ref && read.get<KubeObject>(kindOf(ref), beside(pool, ref.name));
}
