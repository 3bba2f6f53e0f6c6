// Several managers can split a fleet. Each share has a lease of its own, and shares that overlap exclude each other.

import { digest } from "../api/json.ts";
import { Lease } from "../api/kinds/builtin.ts";
import { Annotation } from "../api/names.ts";
import { annotationOf, type DraftMeta } from "../api/object.ts";
import type { CallOptions, Store } from "../store/store.ts";

/** With neither, the whole store. */
export interface Share {
  namespace?: string;
  watchFilter?: string;
}

/** In a namespace that every cluster has, so that all managers and commands meet at the same leases. */
export const MANAGER_LEASE = { namespace: "kube-system", name: "ironherd" };

export function leaseOf({ namespace, watchFilter }: Share): DraftMeta {
  if (namespace === undefined && watchFilter === undefined) return MANAGER_LEASE;
  const share = { namespace, watchFilter };
  const name = `${MANAGER_LEASE.name}-${digest(share, 12)}`;
  return { ...MANAGER_LEASE, name, annotations: { [Annotation.share]: JSON.stringify(share) } };
}

const meet = (a: string | undefined, b: string | undefined) => (a ?? b) === (b ?? a);

/** The leases that someone holds, or held when it died, for any part of this share. Its own is among them. */
export async function heldLeases(store: Store, share: Share, options: CallOptions): Promise<Lease[]> {
  const { items } = await store.list(Lease, { ...options, namespace: MANAGER_LEASE.namespace });
  return items.filter((lease) => {
    const note = lease.metadata.name === MANAGER_LEASE.name ? "{}" : annotationOf(lease, Annotation.share);
    const other = note === undefined ? undefined : (JSON.parse(note) as Share);
    return (
      other &&
      lease.spec?.holderIdentity &&
      meet(share.namespace, other.namespace) &&
      meet(share.watchFilter, other.watchFilter)
    );
  });
}
