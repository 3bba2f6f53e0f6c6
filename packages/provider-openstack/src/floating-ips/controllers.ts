import {
  addressClaimController,
  addressPoolController,
  type AddressSource,
  type ProviderEnvironment,
  type ReconcileContext,
} from "@ironherd/core/provider";
import { OpenStackFloatingIPPool } from "../api/floating-ip-pool.ts";

export function floatingIPControllers(host: ProviderEnvironment) {
  const open = async (pool: OpenStackFloatingIPPool, ctx: ReconcileContext) =>
    (await import("./pool.ts")).openPool(host, pool, ctx);
  const finalizer = "openstackfloatingippool.infrastructure.cluster.x-k8s.io";
  const source: AddressSource<OpenStackFloatingIPPool> = {
    kind: OpenStackFloatingIPPool,
    finalizer,
    addressFinalizer: `${finalizer}/delete-floating-ip`,
    networkOf: () => ({ prefix: 32 }),
    choose: async (pool, taken, ctx) => (await open(pool, ctx)).choose(taken),
    async release(pool, address, ctx) {
      if (pool.spec.reclaimPolicy === "Delete") await (await open(pool, ctx)).remove(address);
    },
    async status(pool, used, ctx) {
      const { addresses } = await open(pool, ctx);
      return { ...pool.status, claimedIPs: used, availableIPs: addresses.filter((one) => !used.includes(one)) };
    },
    cleanUp: async (pool, ctx) => (await open(pool, ctx)).remove(),
  };
  return [addressPoolController(source), addressClaimController(source)];
}
