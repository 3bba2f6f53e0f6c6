// A server's claim on a floating IP of a pool.

import { claimAddress, type Claimant, ProviderError, releaseAddress } from "@ironherd/core/provider";
import { OpenStackFloatingIPPool } from "../api/floating-ip-pool.ts";
import type { OpenStackMachineSpec } from "../api/machine.ts";
import { Cloud } from "../client/cloud.ts";
import { FloatingIPs, Ports } from "../client/resources.ts";
import { oldestFirst } from "../ownership.ts";

type PoolRef = NonNullable<OpenStackMachineSpec["floatingIPPoolRef"]>;

/** As the Go provider names it. */
export const claimNameOf = (server: string) => `${server}-floating-ip-address`;

export const claimFloatingIP = (
  claimant: Claimant,
  server: string,
  { apiGroup = OpenStackFloatingIPPool.group, ...pool }: PoolRef,
) => claimAddress(claimant, claimNameOf(server), { apiGroup, ...pool });

export const releaseFloatingIP = (claimant: Claimant, server: string) =>
  releaseAddress(claimant, claimNameOf(server), "openstackmachine.infrastructure.cluster.x-k8s.io/ip-claim");

/** To the server's first port, unless one of its ports has it. */
export async function attachFloatingIP(cloud: Cloud, serverID: string, address: string): Promise<void> {
  const floating = (await cloud.list(FloatingIPs, { floating_ip_address: address })).find(
    (one) => one.floating_ip_address === address,
  );
  const ports = (await cloud.list(Ports, { device_id: serverID }))
    .filter((port) => port.device_id === serverID)
    .toSorted(oldestFirst);
  if (!floating)
    throw new ProviderError("InvalidSpec", `The floating IP ${address} of its pool is not in ${cloud.account}`);
  if (ports.some(({ id }) => id === floating.port_id)) return;
  if (floating.port_id)
    throw new ProviderError("InvalidSpec", `The floating IP ${address} is in use by port ${floating.port_id}`);
  await cloud.update(FloatingIPs, floating.id, { port_id: ports[0]?.id });
}
