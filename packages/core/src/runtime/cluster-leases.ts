// One Lease for each cluster of a label shard, so that a relabelled cluster never has two managers. It is not renewed:
// it is held for as long as its holder holds its shard's Lease.

import { digest } from "../api/json.ts";
import { Lease } from "../api/kinds/builtin.ts";
import { Annotation, annotationOf, Label, labelOf } from "../api/meta.ts";
import type { StringMap } from "../api/object.ts";
import { listAll, pinnedTo, type Store } from "../store/store.ts";
import type { Clock } from "./clock.ts";
import { LeaseObserver, leaseOf, MANAGER_LEASE, microTime, type Shard, VACANT } from "./shards.ts";

const refFor = (cluster: string) => ({
  ...MANAGER_LEASE,
  name: `${MANAGER_LEASE.name}-cluster-${digest(cluster, 20)}`,
});

export interface ClusterLeaseOptions {
  store: Store;
  clock: Clock;
  signal: AbortSignal;
  shard: Shard;
  /** Of the shard's Lease, in this term. */
  holder: string;
}

/** Clusters are named as by `qualifiedKey`. */
export class ClusterLeases {
  readonly #options: ClusterLeaseOptions;
  readonly #labels: StringMap;
  readonly #observer: LeaseObserver;

  constructor(options: ClusterLeaseOptions) {
    this.#options = options;
    this.#labels = { [Label.shard]: leaseOf(options.shard).name };
    this.#observer = new LeaseObserver(options.clock);
  }

  /** The clusters that this shard has held last, in any term. */
  async clusters(): Promise<string[]> {
    const { store, signal } = this.#options;
    const options = { namespace: MANAGER_LEASE.namespace, selector: { matchLabels: this.#labels }, signal };
    return (await listAll(store, Lease, options)).items.flatMap(
      (lease) => annotationOf(lease, Annotation.leased) ?? [],
    );
  }

  /** "handedOver" means that another shard may have written to the cluster until a moment ago. */
  async acquire(cluster: string): Promise<"acquired" | "handedOver" | "heldByAnother"> {
    const { store, clock, signal, holder } = this.#options;
    const lease = await store.get(Lease, refFor(cluster), { signal });
    const claim = {
      metadata: { ...refFor(cluster), labels: this.#labels, annotations: { [Annotation.leased]: cluster } },
      spec: { holderIdentity: holder, acquireTime: microTime(clock.now()) },
    };
    if (!lease) return store.create(Lease, claim, { signal }).then(() => "acquired");
    // An earlier try has lost its reply, and with it the knowledge of the previous holder.
    const repeated = lease.spec?.holderIdentity === holder;
    if (!repeated && (await this.#hasLiveHolder(lease))) return "heldByAnother";
    await store.patch(Lease, lease.metadata, pinnedTo(lease, claim), { signal });
    return repeated || !this.#isOwn(lease) ? "handedOver" : "acquired";
  }

  /** The Lease of a cluster that exists is kept, so that its next holder knows that there was an earlier one. */
  async release(cluster: string, { exists }: { exists: boolean }): Promise<void> {
    const { store, signal } = this.#options;
    const lease = await store.get(Lease, refFor(cluster), { signal });
    if (!lease || !this.#isOwn(lease)) return;
    const { metadata } = lease;
    if (exists) await store.patch(Lease, metadata, pinnedTo(lease, VACANT), { signal });
    else await store.delete(Lease, metadata, { resourceVersion: metadata.resourceVersion, signal });
  }

  #isOwn(lease: Lease): boolean {
    return labelOf(lease, Label.shard) === this.#labels[Label.shard];
  }

  async #hasLiveHolder(lease: Lease): Promise<boolean> {
    const { store, signal } = this.#options;
    const [holder, name] = [lease.spec?.holderIdentity, labelOf(lease, Label.shard)];
    const shard = holder && name ? await store.get(Lease, { ...MANAGER_LEASE, name }, { signal }) : undefined;
    return shard !== undefined && shard.spec?.holderIdentity === holder && !this.#observer.hasExpired(shard);
  }
}
