// Where a data template's values come from. Pure.

import { isIP } from "node:net";
import type { ObjectMeta } from "@ironherd/core/provider";
import type { AnnotationSource } from "../api/data-template.ts";
import type { BareMetalHost } from "../api/host.ts";
import type { IPAddress } from "../api/ip-pool.ts";

export type Claimed = IPAddress["spec"];

export interface Sources {
  machine: { metadata: ObjectMeta };
  metal3machine: { metadata: ObjectMeta };
  baremetalhost: BareMetalHost;
  /** What the machine's claims have been given, by pool. */
  addresses?: ReadonlyMap<string, Claimed>;
}

/** Its message continues "with": a host for which the template cannot be filled in is passed over. */
export class MissingValueError extends Error {}

export function missing(what: string): never {
  throw new MissingValueError(what);
}

export const annotationAt = (sources: Sources, { object, annotation }: AnnotationSource) =>
  sources[object].metadata.annotations?.[annotation];

export const requiredAnnotation = (sources: Sources, source: AnnotationSource) =>
  annotationAt(sources, source) ?? missing(`no annotation ${source.annotation} on the ${source.object}`);

export const macOf = ({ baremetalhost }: Sources, name: string | undefined) =>
  baremetalhost.status?.hardware?.nics?.find((nic) => nic.name === name)?.mac ??
  missing(`no interface ${name} in the inventory`);

const annotationFor = (part: string, pool: string) => `${part}.ironherd.io/${pool}`;

export const hasOwnAddress = ({ metadata }: BareMetalHost, pool: string) =>
  ["address", "gateway", "dns"].some((part) => metadata.annotations?.[annotationFor(part, pool)] !== undefined);

const fromIPPool = ({ address, prefix, gateway, dnsServers = [], pool }: Claimed) => ({
  address: () => ({ address, prefix: prefix ?? missing(`no prefix in the pool ${pool.name}`) }),
  gateway: () => gateway ?? missing(`no gateway in the pool ${pool.name}`),
  dns: () => dnsServers,
});

/** The machine's place in a pool: from its IPClaim, or else from annotations of the host. */
export function poolOf(sources: Sources, name: string) {
  const claimed = sources.addresses?.get(name);
  if (claimed) return fromIPPool(claimed);
  const key = (part: string) => annotationFor(part, name);
  const read = (part: string) => requiredAnnotation(sources, { object: "baremetalhost", annotation: key(part) }).trim();
  const ip = (part: string, text: string) =>
    isIP(text) ? text : missing(`no IP address in the annotation ${key(part)}`);
  return {
    address() {
      const [address = "", length = ""] = read("address").split("/");
      const fits = /^\d+$/.test(length) && Number(length) <= (isIP(address) === 6 ? 128 : 32);
      if (!fits) missing(`no prefix length, as in 10.0.0.7/24, in the annotation ${key("address")}`);
      return { address: ip("address", address), prefix: Number(length) };
    },
    gateway: () => ip("gateway", read("gateway")),
    dns: () =>
      read("dns")
        .split(/[\s,]+/)
        .map((server) => ip("dns", server)),
  };
}
