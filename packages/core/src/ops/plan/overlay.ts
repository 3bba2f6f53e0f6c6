import type { Difference } from "../../api/differences.ts";
import { clusterNameOf } from "../../api/kinds/core.ts";
import { beside, byName, keyOf, qualifiedKey, sameKind, typeOf } from "../../api/meta.ts";
import type { GroupKind, KubeObject, ObjectRef } from "../../api/object.ts";
import type { KindOf, Read } from "../../reconciler/read.ts";

export interface PlannedChange {
  /** As it is stored. */
  before: KubeObject | undefined;
  /** Undefined where it will be deleted. */
  after: KubeObject | undefined;
  /** The titles of the objects whose edits bring it about. */
  editedBy: string[];
  /** For a derived object: its source, and the source's fields that cause a replacement. */
  derived?: { source: KubeObject; causes?: Difference[] };
}

/** The store as it will be once the changes are made. */
export class Overlay implements Read {
  readonly stored: Read;
  readonly contractOf: Read["contractOf"];
  readonly #changes = new Map<string, PlannedChange>();
  /** The IDs of the changes in each cluster. */
  readonly #inCluster = new Map<string, Set<string>>();

  constructor(stored: Read) {
    this.stored = stored;
    this.contractOf = stored.contractOf;
  }

  get changes(): PlannedChange[] {
    return [...this.#changes.values()];
  }

  set(change: PlannedChange): void {
    for (const object of [change.before, change.after].filter((one) => one !== undefined)) {
      const [id, cluster] = [
        qualifiedKey(typeOf(object), object.metadata),
        keyOf(beside(object, clusterNameOf(object) ?? "")),
      ];
      this.#changes.set(id, change);
      this.#inCluster.set(cluster, (this.#inCluster.get(cluster) ?? new Set<string>()).add(id));
    }
  }

  changeTo(kind: GroupKind, ref: ObjectRef): PlannedChange | undefined {
    return this.#changes.get(qualifiedKey(kind, ref));
  }

  changesIn(cluster: ObjectRef): PlannedChange[] {
    return [...(this.#inCluster.get(keyOf(cluster)) ?? [])].map((id) => this.#changes.get(id)!);
  }

  async get<T extends KubeObject>(kind: KindOf<T>, ref: ObjectRef): Promise<T | undefined> {
    const change = this.changeTo(kind, ref);
    return change ? (change.after as T | undefined) : this.stored.get(kind, ref);
  }

  async list<T extends KubeObject>(kind: KindOf<T>, cluster: ObjectRef): Promise<T[]> {
    const unchanged = (await this.stored.list(kind, cluster)).filter(({ metadata }) => !this.changeTo(kind, metadata));
    const changed = this.changesIn(cluster).flatMap(({ after }) =>
      after && sameKind(typeOf(after), kind) && clusterNameOf(after) === cluster.name ? [after as T] : [],
    );
    return [...unchanged, ...changed].toSorted(byName);
  }

  now(): number {
    return this.stored.now();
  }
}
