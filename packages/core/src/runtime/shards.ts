// Several managers can split a fleet. Each shard has its own Lease, and overlapping shards exclude each other.

import * as z from "zod";
import { digest, readJson } from "../api/json.ts";
import { Lease } from "../api/kinds/builtin.ts";
import { Annotation, annotationOf, Label } from "../api/meta.ts";
import type { DraftMeta } from "../api/object.ts";
import type { LabelSelector } from "../api/selector.ts";
import type { CallOptions, Store } from "../store/store.ts";
import type { Clock } from "./clock.ts";

/** The part of the store that one manager acts on. With neither field, it is the whole store. */
export interface Shard {
  namespace?: string;
  watchFilter?: string;
}

/** In a namespace that every cluster has, so that all managers and commands find the same Leases. */
export const MANAGER_LEASE = { namespace: "kube-system", name: "ironherd" };

export function leaseOf({ namespace, watchFilter }: Shard): DraftMeta {
  if (namespace === undefined && watchFilter === undefined) return MANAGER_LEASE;
  const shard = { namespace, watchFilter };
  const name = `${MANAGER_LEASE.name}-${digest(shard, 12)}`;
  return { ...MANAGER_LEASE, name, annotations: { [Annotation.share]: JSON.stringify(shard) } };
}

const overlaps = (a: string | undefined, b: string | undefined) => a === undefined || b === undefined || a === b;

const NOT_OF_A_CLUSTER: LabelSelector = { matchExpressions: [{ key: Label.shard, operator: "DoesNotExist" }] };

const storedShard = z.object({ namespace: z.string().optional(), watchFilter: z.string().optional() });

/**
 * The Leases that have a holder, alive or not, and overlap this shard, including the shard's own.
 * A Lease whose shard cannot be read counts as covering everything.
 */
export async function heldLeases(
  store: Store,
  shard: Shard,
  { onUnreadable, ...call }: CallOptions & { onUnreadable?: (lease: Lease) => void },
): Promise<Lease[]> {
  const { items } = await store.list(Lease, {
    ...call,
    namespace: MANAGER_LEASE.namespace,
    selector: NOT_OF_A_CLUSTER,
  });
  return items.filter((lease) => {
    const text = lease.metadata.name === MANAGER_LEASE.name ? "{}" : annotationOf(lease, Annotation.share);
    if (text === undefined || !lease.spec?.holderIdentity) return false;
    const other = readJson(text, storedShard);
    if (!other) onUnreadable?.(lease);
    return overlaps(shard.namespace, other?.namespace) && overlaps(shard.watchFilter, other?.watchFilter);
  });
}

/** Tells when others' Leases have expired. It measures on its own clock only, so the clocks need not agree. */
export class LeaseObserver {
  readonly #clock: Clock;
  /** Each lease's version, and when we first saw it. */
  readonly #seen = new Map<string, { resourceVersion: string; at: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  hasSeen({ metadata }: Lease): boolean {
    return this.#seen.has(metadata.name);
  }

  hasExpired({ metadata: { name, resourceVersion }, spec }: Lease, defaultSeconds = 15): boolean {
    const now = this.#clock.now();
    if (this.#seen.get(name)?.resourceVersion !== resourceVersion) this.#seen.set(name, { resourceVersion, at: now });
    return now - this.#seen.get(name)!.at >= (spec?.leaseDurationSeconds ?? defaultSeconds) * 1_000;
  }
}

export const VACANT = { spec: { holderIdentity: null } };

export const microTime = (ms: number) => new Date(ms).toISOString().replace("Z", "000Z");
