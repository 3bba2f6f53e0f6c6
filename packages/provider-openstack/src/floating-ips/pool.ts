// Makes and deletes the floating IPs of an OpenStackFloatingIPPool.

import {
  declaredSpec,
  identityOf,
  type ProviderEnvironment,
  ProviderError,
  type ReconcileContext,
} from "@ironherd/core/provider";
import { OpenStackFloatingIPPool } from "../api/floating-ip-pool.ts";
import { openCloud } from "../client/cloud.ts";
import { FloatingIPs, Networks } from "../client/resources.ts";
import { inNeutron, theOne } from "../lookup.ts";
import { addTags, identityOn, listOwned, oldestFirst, ownershipTagOf } from "../ownership.ts";

type Pool = OpenStackFloatingIPPool;

export async function openPool(
  host: ProviderEnvironment,
  pool: Pool,
  { objects, log, signal, checkLease }: ReconcileContext,
) {
  const {
    identityRef,
    floatingIPNetwork,
    preAllocatedFloatingIPs: given = [],
    maxIPs = -1,
  } = declaredSpec(OpenStackFloatingIPPool, pool) as Pool["spec"];
  const cloud = await openCloud({ host, objects, log, signal }, pool.metadata.namespace, identityRef);
  const identity = identityOf(pool);
  if (!identity) throw new ProviderError("Transient", `${pool.kind} ${pool.metadata.name} has not been reconciled yet`);

  // The Go provider's tag has no namespace, so it counts only where the status bears it out.
  const recorded = [...(pool.status?.claimedIPs ?? []), ...(pool.status?.availableIPs ?? [])];
  const tags = `cluster-api-provider-openstack-fip-pool-${pool.metadata.name}`;
  const inherited = recorded.length > 0 ? await cloud.list(FloatingIPs, { tags }) : [];
  for (const one of inherited)
    if (one.tags?.includes(tags) && !identityOn(one) && recorded.includes(one.floating_ip_address))
      await addTags(cloud, FloatingIPs, one, [ownershipTagOf(identity)]);
  const own = (await listOwned(cloud, FloatingIPs, identity))
    .filter((one) => !given.includes(one.floating_ip_address))
    .toSorted(oldestFirst);
  checkLease();

  async function create(): Promise<string> {
    const external = { "router:external": true };
    const { id } = floatingIPNetwork
      ? await inNeutron(cloud, Networks, floatingIPNetwork, external)
      : theOne(Networks, await cloud.list(Networks, external), "the floatingIPNetwork");
    return (await cloud.create(FloatingIPs, { floating_network_id: id, description: ownershipTagOf(identity!) }))
      .floating_ip_address;
  }

  return {
    addresses: [...given, ...own.map((one) => one.floating_ip_address)],

    async choose(taken: ReadonlySet<string>) {
      const untaken = given.filter((one) => !taken.has(one));
      const listed = untaken.length > 0 ? await cloud.list(FloatingIPs, { floating_ip_address: untaken }) : [];
      const candidates = [...listed.filter((one) => untaken.includes(one.floating_ip_address)), ...own];
      const free = candidates.find((one) => !one.port_id && !taken.has(one.floating_ip_address));
      if (free) return free.floating_ip_address;
      const none = `${pool.kind} ${pool.metadata.name} has no free address: raise its maxIPs, or delete Machines that use it`;
      return maxIPs >= 0 && taken.size >= maxIPs ? { none } : create();
    },

    /** Deletes all of the pool's own, or one of them. One that someone has attached to a port is left. */
    async remove(address?: string): Promise<void> {
      for (const one of own)
        if (!one.port_id && (address ?? one.floating_ip_address) === one.floating_ip_address)
          await cloud.remove(FloatingIPs, one.id);
    },
  };
}
