import { beside, type KubeObject, type ObjectRef } from "../api/object.ts";
import type { TypedReference } from "../api/schema.ts";
import type { ReconcileContext } from "../runtime/controller.ts";

/** As much of a pass as it takes to follow a reference. */
export type Reader = Pick<ReconcileContext, "objects" | "types" | "clock" | "subscriber">;

const RECHECK_MS = 15_000;

/** The type of what a reference names. A kind that is not served yet is looked for again, as no watch would tell. */
export async function typeOfReferenced<T extends KubeObject>(ctx: Reader, { apiGroup, kind }: TypedReference) {
  const type = await ctx.types.resolve<T>({ group: apiGroup, kind });
  if (!type) ctx.subscriber.onClear(ctx.clock.after(RECHECK_MS, ctx.subscriber.wake));
  return type;
}

export async function readReferenced<T extends KubeObject>(
  ctx: Reader,
  from: { metadata: ObjectRef },
  ref: TypedReference | undefined,
) {
  const type = ref && (await typeOfReferenced<T>(ctx, ref));
  return type && ctx.objects.get(type, beside(from, ref.name));
}
