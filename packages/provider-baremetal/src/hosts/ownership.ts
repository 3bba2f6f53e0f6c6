// Decides between the built-in driver and Metal3's operator. The operator first adds its finalizer, and skips paused
// hosts; the built-in driver first adds the pause annotation. Both writes carry a resourceVersion, so only one
// succeeds.

import {
  type AfterApply,
  type Client,
  type Environment,
  ExpiringCache,
  isStoreError,
  type KubeObject,
  type ProviderEnvironment,
  type ReconcileContext,
  type ResourceType,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { DRIVER_FINALIZER, DRIVER_PAUSE, HostAnnotation, OPERATOR_FINALIZER } from "../api/names.ts";
import { defaultDriver } from "../settings.ts";
import {
  ALL,
  belongsToOperator,
  everyHost,
  hasFinalizer,
  hasAnnotation,
  isDriven,
  annotationOf,
  annotationPatch,
} from "./facts.ts";

const Lease: ResourceType<KubeObject> = {
  group: "coordination.k8s.io",
  version: "v1",
  kind: "Lease",
  plural: "leases",
  namespaced: true,
  hasStatus: false,
};

const OPERATOR_LEASE = "baremetal-operator";
const OPERATOR_CACHE_MS = 10_000;

/** Detects Metal3's operator by its Lease, which remains while the operator is down. */
function operatorFinder({ clock }: ProviderEnvironment) {
  const cache = new ExpiringCache<boolean>(clock);
  const ask = (objects: Client) =>
    objects.fetchAll(Lease, { fields: { "metadata.name": OPERATOR_LEASE } }).then(
      (leases) => leases.length > 0,
      (error: unknown) => (isStoreError(error, "Forbidden", "NotFound") ? false : Promise.reject(error)),
    );
  return (objects: Client) =>
    cache.get("operator", () => ask(objects), { maxAgeMs: OPERATOR_CACHE_MS, keepErrorMs: () => Infinity });
}

/** Undefined where that depends on whether the operator is in use. */
function isChosen(host: BareMetalHost, env: Environment): boolean | undefined {
  if (hasAnnotation(host, HostAnnotation.driver) || belongsToOperator(host)) return isDriven(host);
  if (annotationOf(host, HostAnnotation.paused) === DRIVER_PAUSE) return true;
  const wasManaged =
    host.status?.provisioning?.state || hasAnnotation(host, HostAnnotation.savedStatus) || host.spec.consumerRef;
  if (wasManaged || !host.spec.bmc?.address) return false;
  const chosen = defaultDriver(env);
  return chosen ? chosen === "builtin" : undefined;
}

const hasOperatorFinalizer = (host: BareMetalHost) => hasFinalizer(host, OPERATOR_FINALIZER);

/** Whether the built-in driver has the host, or would take it. */
export async function isOursToDrive(
  host: BareMetalHost,
  objects: Client,
  manager: ProviderEnvironment,
): Promise<boolean> {
  const chosen = isChosen(host, manager.env);
  if (chosen !== undefined) return chosen;
  if (await manager.once(operatorFinder)(objects)) return false;
  return !(await objects.select(BareMetalHost, everyHost, { ...host.metadata, name: ALL })).some(hasOperatorFinalizer);
}

/** The hosts of a namespace for which `isOursToDrive` will hold. */
export async function hostsToDrive(applied: AfterApply, namespace: string | undefined): Promise<BareMetalHost[]> {
  const hosts = await applied.list(BareMetalHost, { namespace });
  const isOperated =
    hosts.some(hasOperatorFinalizer) || (await applied.list(Lease, { name: OPERATOR_LEASE })).length > 0;
  return hosts.filter((host) => isChosen(host, applied.env) ?? !isOperated);
}

export const take = ({ objects }: ReconcileContext, host: BareMetalHost): Promise<BareMetalHost> =>
  objects.patch(
    BareMetalHost,
    host,
    annotationPatch({ [HostAnnotation.driver]: "builtin", [HostAnnotation.paused]: DRIVER_PAUSE }),
  );

/** For the one write that claims or releases a host. The finalizer cannot be added to a host that is being deleted. */
export function finalizersFor(host: BareMetalHost, held: boolean): string[] | null | undefined {
  const { finalizers = [], deletionTimestamp } = host.metadata;
  if (held === hasFinalizer(host, DRIVER_FINALIZER) || (held && deletionTimestamp)) return undefined;
  const changed = held ? [...finalizers, DRIVER_FINALIZER] : finalizers.filter((name) => name !== DRIVER_FINALIZER);
  return changed.length > 0 ? changed : null;
}

export const hasDriverMetadata = (host: BareMetalHost) =>
  annotationOf(host, HostAnnotation.paused) === DRIVER_PAUSE || hasFinalizer(host, DRIVER_FINALIZER);

/**
 * Hands the host to Metal3's operator. Removes our conditions, which a move would wait on, and then the pause
 * annotation.
 */
export async function handOver({ objects }: ReconcileContext, host: BareMetalHost): Promise<void> {
  const bare = host.status?.conditions
    ? await objects.setStatus(BareMetalHost, host, { ...host.status, conditions: undefined })
    : host;
  const annotations = {
    [HostAnnotation.paused]: annotationOf(bare, HostAnnotation.paused) === DRIVER_PAUSE ? null : undefined,
    [HostAnnotation.boot]: null,
  };
  await objects.patch(BareMetalHost, bare, { metadata: { annotations, finalizers: finalizersFor(bare, false) } });
}
