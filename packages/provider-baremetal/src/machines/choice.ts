// Which hosts a machine may have, the best first, and why not the others. Pure.

import { Annotation, isDeleting, isTrue, Label, ProviderError, refusalOf } from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import type { Metal3MachineSpec } from "../api/machine.ts";
import { HostAnnotation, HostLabel } from "../api/names.ts";
import { selects } from "../api/selector.ts";
import { parseBmcAddress } from "../bmc/address.ts";
import { beyondTheDriver, claimOn, hasImage, hasNote, isDriven, isPausedItself, phaseOf } from "../hosts/facts.ts";

/** Recorded in users' clusters: fields may be added, and none may change its meaning. */
export interface Wish extends Metal3MachineSpec {
  /** The value of the node-reuse label that stands for the machine's pool. */
  pool?: string;
  nodeReuse?: boolean;
}

const REGISTERING = "not registered yet";
const COMING_BACK = "being released for this pool";

const reservationOf = ({ metadata }: BareMetalHost) => metadata.labels?.[HostLabel.nodeReuse];

function beyondReach(host: BareMetalHost, { image }: Wish): string | undefined {
  const [field] = beyondTheDriver(host);
  if (field) return `with ${field}, which the built-in driver does not implement`;
  const address = parseBmcAddress(host.spec.bmc?.address ?? "");
  const isIpmi = "protocol" in address && address.protocol === "ipmi";
  return isIpmi && image?.diskFormat === "live-iso" ? "on IPMI, which cannot mount an ISO" : undefined;
}

/** Continues a number: "2 claimed". */
function objectionTo(host: BareMetalHost, wish: Wish, watchFilter: string | undefined): string | undefined {
  const { spec, status } = host;
  const reserved = reservationOf(host);
  const state = status?.provisioning?.state || "registering";
  if (!selects(wish.hostSelector, host.metadata.labels)) return "not matching the hostSelector";
  if (spec.consumerRef)
    return reserved && reserved === wish.pool && claimOn(host)?.releasing && !status?.errorType
      ? COMING_BACK
      : "claimed";
  if (isDeleting(host)) return "being deleted";
  if (isPausedItself(host) || hasNote(host, Annotation.paused) || isTrue(host, "Paused")) return "paused";
  if (hasNote(host, HostAnnotation.detached)) return "detached";
  if (hasNote(host, HostAnnotation.unhealthy)) return "marked unhealthy";
  if (status?.errorType || status?.errorMessage) return `with a ${status.errorType ?? "reported error"}`;
  if (spec.externallyProvisioned) return "externally provisioned";
  if (state === "registering") return REGISTERING;
  if (state !== "available" && state !== "ready") return state;
  if (hasImage(host) || phaseOf(host)) return "with an image of their own";
  if (reserved && reserved !== wish.pool) return `kept for another pool by the label ${HostLabel.nodeReuse}`;
  if (!isDriven(host)) return undefined;
  // A claim would hand it from one manager to another, while the first may be calling its BMC.
  if (host.metadata.labels?.[Label.watchFilter] !== watchFilter)
    return `with another ${Label.watchFilter} than the Cluster`;
  return refusalOf(BareMetalHost, host) ? "with an invalid spec" : beyondReach(host, wish);
}

export interface Choice {
  free: BareMetalHost[];
  /** One for each of the others. */
  objections: string[];
}

export function choose(hosts: readonly BareMetalHost[], wish: Wish, watchFilter: string | undefined): Choice {
  const judged = hosts.map((host) => ({ host, objection: objectionTo(host, wish, watchFilter) }));
  const objections = judged.flatMap(({ objection }) => objection ?? []);
  const inDomain = ({ metadata }: BareMetalHost) => metadata.labels?.[HostLabel.failureDomain] === wish.failureDomain;
  const merit = (host: BareMetalHost) => 2 * Number(Boolean(reservationOf(host))) + Number(inDomain(host));
  const free = judged
    .flatMap(({ host, objection }) => (objection ? [] : [host]))
    .toSorted((a, b) => merit(b) - merit(a) || (a.metadata.name < b.metadata.name ? -1 : 1));
  if (!objections.includes(COMING_BACK)) return { free, objections };
  const others = free.filter((host) => !reservationOf(host)).map(() => "free, but not of this pool");
  return { free: free.filter(reservationOf), objections: [...objections, ...others] };
}

export function noHostIsFree(namespace: string | undefined, objections: readonly string[]): ProviderError {
  if (objections.length === 0)
    return new ProviderError("NoCapacity", `No host is free: the namespace ${namespace} has no BareMetalHost`);
  const counts = new Map<string, number>();
  for (const objection of objections.toSorted()) counts.set(objection, (counts.get(objection) ?? 0) + 1);
  const reasons = [...counts].map(([objection, count]) => `${count} ${objection}`).join("; ");
  // These end in moments, and the engine tries again sooner after a transient failure.
  const passing = counts.has(REGISTERING) || counts.has(COMING_BACK);
  return new ProviderError(
    passing ? "Transient" : "NoCapacity",
    `No host is free. Passed over ${objections.length}: ${reasons}`,
  );
}
