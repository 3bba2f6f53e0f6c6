import type { ContractVersion } from "../api/kind.ts";
import { beside, byName } from "../api/meta.ts";
import type { GroupKind, KubeObject, ObjectRef, ResourceType } from "../api/object.ts";
import type { TypedReference } from "../api/schema.ts";
import type { ReconcileContext } from "../runtime/controller.ts";
import { byCluster } from "./indexes.ts";

export type KindOf<T extends KubeObject> = GroupKind & Partial<ResourceType<T>>;

/** What hooks read. A controller gives them the cache, and `plan` the store with the pending changes. */
export interface Read {
  /** Also returns undefined if the store does not serve the kind. */
  get<T extends KubeObject>(kind: KindOf<T>, ref: ObjectRef): Promise<T | undefined>;
  /** Lists a cluster's objects, sorted by name. */
  list<T extends KubeObject>(kind: KindOf<T>, cluster: ObjectRef): Promise<T[]>;
  now(): number;
  /** The contract that a kind's CRD names for the version that is read, where that is known. */
  contractOf?(this: void, kind: GroupKind): Promise<ContractVersion | undefined>;
}

/** The part of a ReconcileContext that is needed to follow a reference. */
export type Reader = Pick<ReconcileContext, "objects" | "types" | "clock" | "subscriber">;

export const requeueAfter = ({ clock, subscriber }: Reader, ms: number) =>
  subscriber.onClear(clock.after(ms, subscriber.wake));

const RECHECK_MS = 15_000;

/** Requeues the object if the kind is not served yet, since no watch reports a new kind. */
async function resolve<T extends KubeObject>(ctx: Reader, kind: GroupKind) {
  const type = await ctx.types.resolve<T>(kind);
  if (!type) requeueAfter(ctx, RECHECK_MS);
  return type;
}

export const kindOf = ({ apiGroup, kind }: TypedReference): GroupKind => ({ group: apiGroup, kind });

export const typeOfReferenced = <T extends KubeObject>(ctx: Reader, ref: TypedReference) =>
  resolve<T>(ctx, kindOf(ref));

export const readReferenced = async <T extends KubeObject>(
  ctx: Reader,
  from: { metadata: ObjectRef },
  ref: TypedReference | undefined,
) => ref && readFrom(ctx).get<T>(kindOf(ref), beside(from, ref.name));

export const readFrom = (ctx: Reader): Read => ({
  async get<T extends KubeObject>(kind: KindOf<T>, ref: ObjectRef) {
    const type = await resolve<T>(ctx, kind);
    return type && ctx.objects.get(type, ref);
  },
  async list<T extends KubeObject>(kind: KindOf<T>, cluster: ObjectRef) {
    const type = await resolve<T>(ctx, kind);
    return type ? (await ctx.objects.select(type, byCluster, cluster)).toSorted(byName) : [];
  },
  now: () => ctx.clock.now(),
  contractOf: (kind) => ctx.types.contractOf(kind),
});
