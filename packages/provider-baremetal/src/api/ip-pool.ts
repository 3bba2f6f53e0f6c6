// Metal3's address pools.

import { isIP } from "node:net";
import { defineKind, type ObjectOf, type Problem } from "@ironherd/core/provider";
import * as z from "zod";
import { text } from "./fields.ts";

const API = { group: "ipam.metal3.io", version: "v1alpha1" };

const ip = z.string().refine((value) => isIP(value) > 0 && !value.includes("%"), "must be an IP address");
const block = z
  .string()
  .refine(
    (value) => z.cidrv4().safeParse(value).success || z.cidrv6().safeParse(value).success,
    "must be a CIDR block",
  );

const network = z.object({
  prefix: z.int().min(0).max(128).optional(),
  gateway: ip.optional(),
  dnsServers: z.array(ip).optional(),
});

const range = network.extend({
  start: ip.optional(),
  end: ip.optional(),
  subnet: block.optional().describe("Limits the range, or is the range where there is no start."),
});
export type Range = z.infer<typeof range>;

const optional = z.string().optional();
const objectReference = z.object({
  name: text,
  namespace: optional,
  apiVersion: optional,
  kind: optional,
  uid: optional,
  resourceVersion: optional,
  fieldPath: optional,
});

function rangeProblems({ start, end, subnet }: Range, index: number): Problem[] {
  const path = ["spec", "pools", index];
  const families = new Set([start, end, subnet?.split("/")[0]].flatMap((address) => (address ? isIP(address) : [])));
  if (!start && !subnet) return [{ path, message: "needs a start or a subnet" }];
  return families.size > 1 ? [{ path, message: "mixes IPv4 and IPv6" }] : [];
}

const shortNames = (letters: string, word: string, plural: string) => [
  letters,
  word,
  ...["m3", "metal3"].flatMap((prefix) => [letters, word, plural].map((name) => prefix + name)),
];

export const IPPool = defineKind({
  ...API,
  kind: "IPPool",
  shortNames: shortNames("ipp", "ippool", "ippools"),
  description: "Addresses for the hosts whose Metal3DataTemplate names this pool.",
  spec: network.extend({
    clusterName: text.optional(),
    namePrefix: text
      .regex(/^[a-z\d][-a-z\d.]*$/, 'must be lower-case letters, digits, "-" and "."')
      .describe("Begins the name of each IPAddress. Pools in one namespace need different ones."),
    pools: z.array(range).optional().describe("A range's prefix, gateway and servers take precedence over the pool's."),
    preAllocations: z.record(z.string(), ip).optional().describe("Addresses that are kept for claims, by their names."),
    allocationStrategy: z.enum(["sequential", "random"]).optional(),
  }),
  status: z.object({ indexes: z.record(z.string(), z.string()).optional(), lastUpdated: optional }),
  immutable: ["namePrefix"],
  check: ({ spec }) => spec.pools?.flatMap(rangeProblems) ?? [],
});
export type IPPool = ObjectOf<typeof IPPool>;

export const IPClaim = defineKind({
  ...API,
  kind: "IPClaim",
  shortNames: shortNames("ipc", "ipclaim", "ipclaims"),
  description: "Asks an IPPool of its namespace for one address.",
  spec: z.object({ pool: objectReference }),
  status: z.object({ address: objectReference.optional(), errorMessage: optional }),
  immutable: ["pool.name"],
  columns: [
    { name: "Pool", jsonPath: ".spec.pool.name" },
    { name: "Address", jsonPath: ".status.address.name" },
    { name: "Error", jsonPath: ".status.errorMessage" },
  ],
});
export type IPClaim = ObjectOf<typeof IPClaim>;

export const IPAddress = defineKind({
  ...API,
  kind: "IPAddress",
  shortNames: shortNames("ipa", "ipaddress", "ipaddresses"),
  description: "An address that an IPPool has given to an IPClaim.",
  spec: network.extend({ address: ip, pool: objectReference, claim: objectReference }),
  immutable: ["address", "pool.name", "claim.name"],
  columns: [
    { name: "Address", jsonPath: ".spec.address" },
    { name: "Claim", jsonPath: ".spec.claim.name" },
  ],
});
export type IPAddress = ObjectOf<typeof IPAddress>;
