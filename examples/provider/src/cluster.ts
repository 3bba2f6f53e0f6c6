import { type ClusterActuator, defineInfraCluster } from "@ironherd/core/provider";
import * as z from "zod";
import { connectTo } from "./api.js";

export const AcmeCluster = defineInfraCluster({
  version: "v1alpha1",
  kind: "AcmeCluster",
  description: "The balancer in front of a cluster's API servers.",
  spec: z.object({}),
});

export const cluster: ClusterActuator = {
  kind: AcmeCluster,
  plan: ({ before }) => (before ? [] : [{ action: "create", type: "balancer", name: "of the API server" }]),
  async connect(context) {
    const { identity } = context;
    const { api, ...account } = await connectTo(context);
    return {
      ...account,
      recordsCreates: true,
      observe: async () => (await api.balancers(identity)).map(({ id }) => `balancer ${id}`),
      async ensure(_spec, creates) {
        const [found] = await api.balancers(identity);
        // `send` does not repeat a create whose result a search may not show yet.
        const balancer = found ?? (await creates.send("balancer", () => api.createBalancer({ labels: { identity } })));
        return balancer ? { endpoint: { host: balancer.host, port: 6443 } } : { waitingFor: "the balancer" };
      },
      async delete() {
        for (const { id } of await api.balancers(identity)) await api.destroyBalancer(id);
      },
    };
  },
};
