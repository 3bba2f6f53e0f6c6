// Chooses a claim's address from a pool. Pure.

import { addressToNumber, canonicalAddress, digest, numberToAddress } from "@ironherd/core/provider";
import ipaddr from "ipaddr.js";
import type { IPAddress, IPPool, Range } from "../api/ip-pool.ts";

/** Any record that a claim has, or is to get, an address. */
export interface Reservation {
  claim: string;
  address: string;
}

export type Allocation = Omit<IPAddress["spec"], "pool" | "claim">;

interface Span {
  range: Range;
  bits: number;
  first: bigint;
  last: bigint;
}

/** Of a subnet, it leaves out the first address, and in IPv4 the broadcast address unless the range names its end. */
function spanOf(range: Range): Span {
  const { start, end, subnet } = range;
  const [base = start!, length = 0] = subnet?.split("/") ?? [];
  const bits = base.includes(":") ? 128 : 32;
  const hostMask = (1n << BigInt(bits - Number(length))) - 1n;
  const [lowest, highest] = [addressToNumber(base) & ~hostMask, addressToNumber(base) | hostMask];
  const first = start ? addressToNumber(start) : addressToNumber(base) + 1n;
  const last = end ? addressToNumber(end) : highest - (bits === 32 && hostMask > 1n ? 1n : 0n);
  return { range, bits, first: first > lowest ? first : lowest, last: last < highest ? last : highest };
}

function* addressesIn({ bits, first, last }: Span, offset: bigint): Generator<string> {
  const size = last - first + 1n;
  for (let step = 0n; step < size; step++) yield numberToAddress(first + ((offset + step) % size), bits);
}

const contains = ({ bits, first, last }: Span, address: string) =>
  ipaddr.isValid(address) &&
  address.includes(":") === (bits === 128) &&
  addressToNumber(address) >= first &&
  addressToNumber(address) <= last;

/** Returns the address, or why there is none. The first of the claim's own reservations decides which it gets. */
export function allocate(pool: IPPool, claim: string, held: readonly Reservation[]): Allocation | string {
  const { spec, metadata } = pool;
  const kept = Object.entries(spec.preAllocations ?? {}).map(([name, address]) => ({ claim: name, address }));
  const reservations = [...held, ...kept].map((one) => ({ ...one, address: canonicalAddress(one.address) }));
  const holders = new Map(reservations.filter((one) => one.claim !== claim).map((one) => [one.address, one.claim]));
  const spans = (spec.pools ?? []).map(spanOf);
  const within = ({ range }: Span, address: string) => ({
    address,
    prefix: range.prefix || spec.prefix,
    gateway: range.gateway ?? spec.gateway,
    dnsServers: range.dnsServers?.length ? range.dnsServers : spec.dnsServers,
  });

  const { address: own } = reservations.find((one) => one.claim === claim) ?? {};
  if (own !== undefined) {
    const span = spans.find((candidate) => contains(candidate, own));
    if (holders.has(own)) return `${own} of IPPool ${metadata.name} belongs to IPClaim ${holders.get(own)}`;
    return span ? within(span, own) : `${own} is in no range of IPPool ${metadata.name}`;
  }
  const offset = spec.allocationStrategy === "random" ? BigInt(`0x${digest(claim, 32)}`) : 0n;
  for (const span of spans) {
    const gateway = canonicalAddress(span.range.gateway ?? spec.gateway ?? "");
    for (const address of addressesIn(span, offset))
      if (!holders.has(address) && address !== gateway) return within(span, address);
  }
  return `IPPool ${metadata.name} has no free address: widen its ranges, or delete Machines that use it`;
}

/** As Metal3 names it. Only one create of a name can succeed, so no address is given twice. */
export const addressName = ({ spec }: IPPool, address: string) =>
  `${spec.namePrefix}-${address.replaceAll(/[.:]/g, "-")}`.replace(/-+$/, "");
