// A declared controlPlaneEndpoint is what the cluster publishes, so the balancer must get that address.

import dns from "node:dns/promises";
import { isIP } from "node:net";
import { messageOf, ProviderError } from "@ironherd/core/provider";
import { FloatingIPs } from "../client/resources.ts";
import type { ClusterScope } from "./scope.ts";

export async function declaredAddress({ view }: ClusterScope, family: 4 | 6): Promise<string | undefined> {
  const host = view.spec.controlPlaneEndpoint?.host;
  if (!host || isIP(host)) return host || undefined;
  const { address } = await dns.lookup(host, { family }).catch((error: unknown) => {
    const remedy = "Point it at the address that the load balancer is to have";
    throw new ProviderError("Transient", `Cannot resolve controlPlaneEndpoint.host: ${messageOf(error)}. ${remedy}`);
  });
  return address;
}

/** Undefined where the cluster has a floating IP of its own, or may have any. One that is attached needs no DNS. */
export async function declaredFloatingIP(scope: ClusterScope, portID: string): Promise<string | undefined> {
  if (!scope.view.spec.controlPlaneEndpoint?.host || (await scope.floatingIPs("api")).length > 0) return undefined;
  const attached = (await scope.cloud.list(FloatingIPs, { port_id: portID })).find((one) => one.port_id === portID);
  return attached?.floating_ip_address ?? declaredAddress(scope, 4);
}
