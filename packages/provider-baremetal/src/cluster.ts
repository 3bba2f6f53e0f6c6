import type { ClusterContext, ClusterDriver } from "@ironherd/core/provider";
import type { Metal3ClusterSpec } from "./api/machine.ts";

/** There is nothing to make: the site provides the network and the API server's address. */
export async function connectCluster({ object, cluster }: ClusterContext): Promise<ClusterDriver<Metal3ClusterSpec>> {
  const endpoints = [object.spec?.controlPlaneEndpoint, cluster?.spec.controlPlaneEndpoint];
  const hasEndpoint = endpoints.some((endpoint) => endpoint?.host && endpoint.port);
  return {
    account: `the namespace ${object.metadata.namespace}`,
    settleMs: 0,
    pollMs: 5_000,
    observe: async () => [],
    delete: async () => {},
    ensure: async ({ failureDomains }) => ({
      failureDomains,
      waitingFor: hasEndpoint ? undefined : "spec.controlPlaneEndpoint, which the site must provide",
    }),
  };
}
