import { defineInfraMachine, identityOf, type Instance, type MachineActuator } from "@ironherd/core/provider";
import * as z from "zod";
import { connectTo, type Server } from "./api.js";

// One schema gives the type, the validation, the defaults and the CRD.
const spec = z.object({ size: z.enum(["small", "large"]).default("small") });
export const AcmeMachine = defineInfraMachine({
  version: "v1alpha1",
  kind: "AcmeMachine",
  description: "One Acme server.",
  spec,
});

const ID_PREFIX = "acme:///";
const idOf = (providerID: string) => providerID.slice(ID_PREFIX.length);

const instanceOf = ({ id, state, address, labels }: Server): Instance => ({
  providerID: ID_PREFIX + id,
  identity: labels.identity,
  state,
  addresses: [{ type: "InternalIP", address }],
});

export const machine: MachineActuator<typeof spec, { size: string; image: string }> = {
  kind: AcmeMachine,
  inPlaceFields: [],
  // Acme has no cloud controller, so the engine gives the provider ID to the Node that has the server's host name.
  recognizesNode: (object, node) => node.metadata.name === object.metadata.name,
  async connect(context) {
    const { identity, providerID, object, cluster, infraCluster } = context;
    const { api, ...account } = await connectTo(context);
    const balancerOwner = context.machine?.controlPlane && infraCluster && identityOf(infraCluster);
    const balancers = async () => (balancerOwner ? api.balancers(balancerOwner) : []);
    return {
      ...account,
      // Acme has no idempotency key, so after a create without an answer the engine waits `settleMs` for a search.
      idempotent: false,
      async observe() {
        const tagged = await api.servers("identity", identity);
        const isUntagged = providerID && !tagged.some(({ id }) => id === idOf(providerID));
        return [...tagged, (isUntagged && (await api.server(idOf(providerID)))) || []].flat().map(instanceOf);
      },
      // The engine records the result, so that a retry asks for the same image.
      resolve: async ({ size }) => ({ size, image: (await api.latestImage()).id }),
      async create(inputs, bootstrap) {
        const [name, labels] = [object.metadata.name, { identity, cluster: cluster?.identity }];
        return instanceOf(await api.launch({ ...inputs, name, labels, userData: bootstrap.value.toString("base64") }));
      },
      async ensure(instance) {
        const server = idOf(instance.providerID);
        for (const { id, members } of await balancers()) if (!members.includes(server)) await api.join(id, server);
      },
      async delete(target) {
        for (const { id } of await balancers()) await api.leave(id, idOf(target));
        await api.destroy(idOf(target));
      },
    };
  },
  async list(context, of) {
    const { api } = await connectTo(context);
    return (await api.servers("cluster", of?.anyCluster ? "" : (context.cluster?.identity ?? "none"))).map(instanceOf);
  },
};
