// How a VPC's addresses are shared out among subnets. Pure.

import { digest } from "@ironherd/core/provider";
import type { SubnetSpec, VpcSpec } from "../api/network.ts";
import { invalid } from "../aws/errors.ts";

const SMALLEST_SUBNET = 28;

function parse(block: string): { first: number; length: number } {
  const [address = "", bits] = block.split("/");
  const value = address.split(".").reduce((sum, octet) => sum * 256 + Number(octet), 0);
  return { first: value - (value % 2 ** (32 - Number(bits))), length: Number(bits) };
}

const format = (first: number, length: number) =>
  `${[24, 16, 8, 0].map((shift) => (first >>> shift) & 255).join(".")}/${length}`;

/** As AWS stores it: 10.0.0.5/16 is 10.0.0.0/16. */
export function canonical(block: string): string {
  if (!block.includes(":")) return format(parse(block).first, parse(block).length);
  const [address, bits] = block.split("/");
  return `${new URL(`http://[${address}]`).hostname.slice(1, -1)}/${bits}`;
}

function split(block: string, parts: number): string[] {
  const { first, length } = parse(block);
  const each = length + Math.ceil(Math.log2(parts));
  if (each > SMALLEST_SUBNET)
    throw invalid("The VPC's block is too small for two subnets in each zone: list spec.network.subnets");
  return Array.from({ length: parts }, (_, index) => format(first + index * 2 ** (32 - each), each));
}

/** The first /64 of a VPC's block that is not taken. */
export function freeIpv6Block(vpcBlock: string, taken: readonly (string | undefined)[]): string {
  const [head = ""] = vpcBlock.split(/::|\//);
  const [a = 0, b = 0, c = 0, d = 0] = head.split(":").map((group) => Number.parseInt(group, 16));
  for (let next = d; ; next++) {
    const block = canonical(`${[a, b, c, next].map((group) => group.toString(16)).join(":")}::/64`);
    if (!taken.includes(block)) return block;
  }
}

/** "Random" differs between clusters, but is stable across reconciles. */
export function chooseZones(zones: readonly string[], vpc: VpcSpec, identity: string): string[] {
  const rank = (zone: string) => (vpc.availabilityZoneSelection === "Random" ? digest([identity, zone], 8) : zone);
  return zones
    .toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1))
    .slice(0, vpc.availabilityZoneUsageLimit ?? 3)
    .toSorted();
}

export const subnetName = (cluster: string, isPublic: boolean, zone: string | undefined) =>
  `${cluster}-subnet-${isPublic ? "public" : "private"}-${zone}`;

/** Each zone gets one large share, and one more share is split among the zones for the other sort of subnet. */
export function defaultSubnets(cluster: string, block: string, zones: string[], vpc: VpcSpec): SubnetSpec[] {
  const [rest, ...large] = split(block, zones.length + 1);
  const small = split(rest!, zones.length);
  return zones.flatMap((availabilityZone, index) =>
    [true, false].map((isPublic) => ({
      id: subnetName(cluster, isPublic, availabilityZone),
      availabilityZone,
      cidrBlock: (isPublic === (vpc.subnetSchema === "PreferPublic") ? large : small)[index],
      isPublic,
      isIpv6: vpc.ipv6 && true,
    })),
  );
}
