import { beside, type KubeObject, type ObjectRef } from "../api/object.ts";
import type { TypedReference } from "../api/schema.ts";
import type { Pass } from "../runtime/controller.ts";

/** As much of a pass as it takes to follow a reference. */
export type Reader = Pick<Pass, "objects" | "types" | "clock" | "subscriber">;

const RECHECK_MS = 15_000;

/** The type of what a reference names. A kind that is not served yet is looked for again, as no watch would tell. */
export async function typeOfReferenced<T extends KubeObject>(pass: Reader, { apiGroup, kind }: TypedReference) {
  const type = await pass.types.resolve<T>({ group: apiGroup, kind });
  if (!type) pass.subscriber.onClear(pass.clock.after(RECHECK_MS, pass.subscriber.wake));
  return type;
}

export async function readReferenced<T extends KubeObject>(
  pass: Reader,
  from: { metadata: ObjectRef },
  ref: TypedReference | undefined,
) {
  const type = ref && (await typeOfReferenced<T>(pass, ref));
  return type && pass.objects.get(type, beside(from, ref.name));
}
