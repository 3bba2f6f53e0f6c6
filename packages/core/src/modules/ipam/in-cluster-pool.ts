// Pools whose addresses are listed in their spec.

import { isIP } from "node:net";
import * as z from "zod";
import type { Problem } from "../../api/errors.ts";
import { numberToAddress } from "../../api/ip.ts";
import { ageColumn, countColumn, defineKind, type ObjectOf } from "../../api/kind.ts";
import { IPAM_API } from "../../api/meta.ts";
import { validateSpec } from "../../api/validate.ts";
import type { AddressSource } from "../../sdk/addresses.ts";
import { includes, sizeOf, type Span, spanOf, subnetOf, without } from "./ranges.ts";

const range = z
  .string()
  .refine(
    (value) => spanOf(value) !== undefined,
    "must be an address, a range such as 10.0.0.7-10.0.0.9, or a CIDR block",
  );

const spec = z.object({
  addresses: z.array(range).min(1),
  excludedAddresses: z.array(range).optional(),
  prefix: z.int().min(0).max(128).describe("Of the subnet that the addresses are in."),
  gateway: z
    .string()
    .refine((value) => isIP(value) !== 0 && spanOf(value) !== undefined, "must be an IP address")
    .optional()
    .describe("It is never given out."),
  allocateReservedIPAddresses: z
    .boolean()
    .optional()
    .describe("Also gives out the subnet's first and broadcast address."),
  addressReuseGracePeriodSeconds: z.int().min(0).optional().describe("How long an address rests after its release."),
});

type Spec = z.infer<typeof spec>;

const spansOf = (texts: Iterable<string> = []) => [...texts].flatMap((one) => spanOf(one) ?? []);

function problemsOf({ addresses, excludedAddresses, prefix, gateway }: Spec): Problem[] {
  const spans = spansOf(addresses);
  const first = spans[0]!;
  const at = (field: string, message: string) => [{ path: ["spec", field], message }];
  if (
    [...spans, ...spansOf(excludedAddresses), ...spansOf(gateway && [gateway])].some(({ bits }) => bits !== first.bits)
  )
    return at("addresses", "must be all IPv4 or all IPv6, with the gateway and the excluded addresses");
  if (prefix > first.bits) return at("prefix", `must be at most ${first.bits}`);
  return spans.every((span) => includes(subnetOf(first, prefix), span))
    ? []
    : at("addresses", `must all be in one subnet of the prefix ${prefix}`);
}

function usableIn({ addresses, excludedAddresses, prefix, gateway, allocateReservedIPAddresses }: Spec): Span[] {
  const spans = spansOf(addresses);
  const { bits, first, last } = subnetOf(spans[0]!, prefix);
  const reserved = allocateReservedIPAddresses ? [] : bits === 32 ? [first, last] : [first];
  return without(spans, [
    ...spansOf(excludedAddresses),
    ...spansOf(gateway && [gateway]),
    ...reserved.map((one) => ({ bits, first: one, last: one })),
  ]);
}

const COUNTS = { Total: "total", Free: "free", Used: "used" };

const definePool = (kind: string, namespaced: boolean) =>
  defineKind({
    group: IPAM_API,
    version: "v1alpha2",
    kind,
    namespaced,
    description: `Addresses for the IPAddressClaims of ${namespaced ? "its" : "any"} namespace.`,
    spec,
    status: z.object({
      ipAddresses: z.object({ total: z.int(), free: z.int(), used: z.int(), outOfRange: z.int() }).optional(),
    }),
    check: (pool) => problemsOf(pool.spec),
    columns: [
      ...Object.entries(COUNTS).map(([name, field]) => countColumn(name, `.status.ipAddresses.${field}`)),
      ageColumn,
    ],
  });

export const InClusterIPPool = definePool("InClusterIPPool", true);
export const GlobalInClusterIPPool = definePool("GlobalInClusterIPPool", false);

export const IN_CLUSTER_SOURCES = [InClusterIPPool, GlobalInClusterIPPool].map(
  (kind): AddressSource<ObjectOf<typeof kind>> => {
    const specOf = (pool: ObjectOf<typeof kind>) => validateSpec(kind, pool).value ?? pool.spec;
    return {
      kind,
      finalizer: `${IPAM_API}/ProtectPool`,
      addressFinalizer: `${IPAM_API}/ProtectAddress`,
      lease: `7bb7acb4.${IPAM_API}`,
      reuseAfterMs: (pool) => (pool.spec.addressReuseGracePeriodSeconds ?? 0) * 1_000,
      networkOf: (pool) => ({ prefix: specOf(pool).prefix, gateway: specOf(pool).gateway }),

      async choose(pool, taken) {
        const [free] = without(usableIn(specOf(pool)), spansOf(taken));
        const none = `${pool.kind} ${pool.metadata.name} has no free address: add addresses, or delete Machines that use it`;
        return free ? numberToAddress(free.first, free.bits) : { none };
      },

      status(pool, used) {
        const usable = usableIn(specOf(pool));
        const outOfRange = spansOf(used).filter((one) => !usable.some((span) => includes(span, one))).length;
        return {
          ipAddresses: {
            total: sizeOf(usable),
            free: sizeOf(without(usable, spansOf(used))),
            used: used.length,
            outOfRange,
          },
        };
      },
    };
  },
);
