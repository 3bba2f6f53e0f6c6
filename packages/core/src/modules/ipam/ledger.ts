// Who has which address of a pool. An allocation is first written to the pool, on the version that was read before the
// claims were listed. So of two managers that choose at once, one has a conflict and chooses again.

import * as z from "zod";
import { canonicalAddress } from "../../api/ip.ts";
import { readJson } from "../../api/json.ts";
import { IPAddress, IPAddressClaim } from "../../api/kinds/ip-address.ts";
import { Annotation, annotationOf, beside, hasAnnotation, keyOf, sameKind, timestamp, typeOf } from "../../api/meta.ts";
import type { KubeObject } from "../../api/object.ts";
import { kindOf } from "../../reconciler/read.ts";
import type { ReconcileContext } from "../../runtime/controller.ts";
import type { AddressSource } from "../../sdk/addresses.ts";

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
const record = z.object({
  /** How many claims have an address. Fewer are found while a backup is being restored. */
  count: z.int().catch(0),
  /** By the key of each claim that may not show its address yet. */
  pending: z.record(z.string(), z.string()).catch({}),
  /** When each address that is resting was released. */
  released: z.record(z.string(), z.iso.datetime()).catch({}),
});

export const belongsToPool = (pool: KubeObject) => (object: IPAddress | IPAddressClaim) =>
  object.spec?.poolRef?.name === pool.metadata.name && sameKind(kindOf(object.spec.poolRef), typeOf(pool));

export interface Ledger {
  /** Addresses by the key of their claim. */
  holders: Map<string, string>;
  /** Those, and the ones that are resting. */
  taken: Set<string>;
  /** How many more holders the pool has recorded than there are. */
  missing: number;
  /** Records that the claim is to get this address, or without one that it gives its own back. */
  write(claim: IPAddressClaim, address?: string): Promise<void>;
}

export async function readLedger<Pool extends KubeObject>(
  { objects, clock }: ReconcileContext,
  source: AddressSource<Pool>,
  pool: Pool,
): Promise<Ledger> {
  const scope = { namespace: pool.metadata.namespace };
  const claims = (await objects.fetchAll(IPAddressClaim, scope)).filter(belongsToPool(pool));
  const addresses = (await objects.fetchAll(IPAddress, scope)).filter(belongsToPool(pool));
  const stored = readJson(annotationOf(pool, Annotation.allocations), record) ?? record.parse({});
  const unpinned = new Set(
    claims.filter((claim) => !hasAnnotation(claim, Annotation.address)).map(({ metadata }) => keyOf(metadata)),
  );
  const pending = Object.entries(stored.pending).filter(([claim]) => unpinned.has(claim));
  const restMs = source.reuseAfterMs?.(pool) ?? 0;
  const resting = Object.entries(stored.released).filter(([, at]) => Date.parse(at) + restMs > clock.now());
  const held = [
    ...pending,
    ...addresses.map((one) => [keyOf(beside(one, one.spec.claimRef.name)), one.spec.address] as const),
    ...claims.flatMap((claim) =>
      [annotationOf(claim, Annotation.address) ?? []]
        .flat()
        .map((address) => [keyOf(claim.metadata), address] as const),
    ),
  ];
  const holders = new Map(held);

  return {
    holders,
    taken: new Set(
      [...held.map(([, address]) => address), ...resting.map(([address]) => address)].map(canonicalAddress),
    ),
    missing: stored.count - holders.size,
    async write(claim, address) {
      const key = keyOf(claim.metadata);
      const freed = address === undefined && restMs > 0 ? holders.get(key) : undefined;
      const next = {
        count: holders.size - Number(holders.has(key)) + Number(address !== undefined),
        pending: { ...Object.fromEntries(pending), ...(address && { [key]: address }) },
        released: { ...Object.fromEntries(resting), ...(freed && { [freed]: timestamp(clock.now()) }) },
      };
      await objects.patch(source.kind, pool, {
        metadata: { annotations: { [Annotation.allocations]: JSON.stringify(next) } },
      });
    },
  };
}
