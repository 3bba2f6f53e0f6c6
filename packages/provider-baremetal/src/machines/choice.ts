// Ranks the hosts that a machine may claim, and gives a reason for rejecting each of the others. Pure.

import {
  Annotation,
  isDeleting,
  isTrue,
  Label,
  ProviderError,
  refusalOf,
  type TypedReference,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import type { Metal3MachineSpec } from "../api/machine.ts";
import { HostAnnotation, HostLabel } from "../api/names.ts";
import { selects } from "../api/selector.ts";
import { parseBmcAddress } from "../bmc/address.ts";
import {
  claimOn,
  hasAnnotation,
  hasImage,
  isDriven,
  isPausedItself,
  phaseOf,
  unsupportedFields,
} from "../hosts/facts.ts";

/** Recorded in users' clusters: fields may be added, and none may change its meaning. */
export interface DesiredMachine extends Metal3MachineSpec {
  /** The value of the node-reuse label that stands for the machine's pool. */
  pool?: string;
  nodeReuse?: boolean;
  /** The IPPools from which it claims an address. */
  ipPools?: string[];
  /** The same for pools of other kinds, which get IPAddressClaims. */
  addressPools?: TypedReference[];
}

const REGISTERING = "not registered yet";
const BEING_RELEASED = "being released for this pool";

const reservationOf = ({ metadata }: BareMetalHost) => metadata.labels?.[HostLabel.nodeReuse];

function unsupportedBy(host: BareMetalHost, { image }: DesiredMachine): string | undefined {
  const [field] = unsupportedFields(host);
  if (field) return `with ${field}, which the built-in driver does not implement`;
  const address = parseBmcAddress(host.spec.bmc?.address ?? "");
  const isIpmi = "protocol" in address && address.protocol === "ipmi";
  return isIpmi && image?.diskFormat === "live-iso" ? "on IPMI, which cannot mount an ISO" : undefined;
}

/** Why the host cannot be claimed. The text follows a count: "2 claimed". */
function rejectionOf(
  host: BareMetalHost,
  desired: DesiredMachine,
  watchFilter: string | undefined,
): string | undefined {
  const { spec, status } = host;
  const reserved = reservationOf(host);
  const state = status?.provisioning?.state || "registering";
  if (!selects(desired.hostSelector, host.metadata.labels)) return "not matching the hostSelector";
  if (spec.consumerRef)
    return reserved && reserved === desired.pool && claimOn(host)?.releasing && !status?.errorType
      ? BEING_RELEASED
      : "claimed";
  if (isDeleting(host)) return "being deleted";
  if (isPausedItself(host) || hasAnnotation(host, Annotation.paused) || isTrue(host, "Paused")) return "paused";
  if (hasAnnotation(host, HostAnnotation.detached)) return "detached";
  if (hasAnnotation(host, HostAnnotation.unhealthy)) return "marked unhealthy";
  if (status?.errorType || status?.errorMessage) return `with a ${status.errorType ?? "reported error"}`;
  if (spec.externallyProvisioned) return "externally provisioned";
  if (state === "registering") return REGISTERING;
  if (state !== "available" && state !== "ready") return state;
  if (hasImage(host) || phaseOf(host)) return "with an image of their own";
  if (reserved && reserved !== desired.pool) return `kept for another pool by the label ${HostLabel.nodeReuse}`;
  if (!isDriven(host)) return undefined;
  // A claim would hand it from one manager to another, while the first may be calling its BMC.
  if (host.metadata.labels?.[Label.watchFilter] !== watchFilter)
    return `with another ${Label.watchFilter} than the Cluster`;
  return refusalOf(BareMetalHost, host) ? "with an invalid spec" : unsupportedBy(host, desired);
}

export interface Choice {
  free: BareMetalHost[];
  /** One for each of the others. */
  rejections: string[];
}

export function choose(
  hosts: readonly BareMetalHost[],
  desired: DesiredMachine,
  watchFilter: string | undefined,
): Choice {
  const judged = hosts.map((host) => ({ host, rejection: rejectionOf(host, desired, watchFilter) }));
  const rejections = judged.flatMap(({ rejection }) => rejection ?? []);
  const inDomain = ({ metadata }: BareMetalHost) =>
    metadata.labels?.[HostLabel.failureDomain] === desired.failureDomain;
  const score = (host: BareMetalHost) => 2 * Number(Boolean(reservationOf(host))) + Number(inDomain(host));
  const free = judged
    .flatMap(({ host, rejection }) => (rejection ? [] : [host]))
    .toSorted((a, b) => score(b) - score(a) || (a.metadata.name < b.metadata.name ? -1 : 1));
  if (!rejections.includes(BEING_RELEASED)) return { free, rejections };
  const others = free.filter((host) => !reservationOf(host)).map(() => "free, but not of this pool");
  return { free: free.filter(reservationOf), rejections: [...rejections, ...others] };
}

export function noHostIsFree(namespace: string | undefined, rejections: readonly string[]): ProviderError {
  if (rejections.length === 0)
    return new ProviderError("NoCapacity", `No host is free: the namespace ${namespace} has no BareMetalHost`);
  const counts = new Map<string, number>();
  for (const rejection of rejections.toSorted()) counts.set(rejection, (counts.get(rejection) ?? 0) + 1);
  const reasons = [...counts].map(([rejection, count]) => `${count} ${rejection}`).join("; ");
  // These end in moments, and the engine tries again sooner after a transient failure.
  const passing = counts.has(REGISTERING) || counts.has(BEING_RELEASED);
  return new ProviderError(
    passing ? "Transient" : "NoCapacity",
    `No host is free. Passed over ${rejections.length}: ${reasons}`,
  );
}
