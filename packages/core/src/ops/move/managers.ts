import { heldLeases, MANAGER_LEASE } from "../../runtime/shards.ts";
import { ignoring } from "../../store/errors.ts";
import type { Site } from "./site.ts";

/** A manager of ours has the store's lease, as far as can be seen. */
export async function isLeaseTaken({ store, call }: Site): Promise<boolean> {
  if (!store.tryLock) return Boolean((await heldLeases(store, {}, call).catch(ignoring("Forbidden")))?.length);
  const lock = store.tryLock(MANAGER_LEASE.name);
  lock?.release();
  return !lock;
}
