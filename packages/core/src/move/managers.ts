import { Lease } from "../api/kinds/builtin.ts";
import { MANAGER_LEASE } from "../runtime/leader-election.ts";
import { ignoring } from "../store/errors.ts";
import type { Site } from "./site.ts";

/** A manager of ours has the store's lease, as far as can be seen. */
export async function isLeaseTaken({ store, call }: Site): Promise<boolean> {
  if (!store.tryLock) {
    const lease = await store.get(Lease, MANAGER_LEASE, call).catch(ignoring("Forbidden"));
    return Boolean(lease?.spec?.holderIdentity);
  }
  const lock = store.tryLock(MANAGER_LEASE.name);
  lock?.release();
  return !lock;
}
