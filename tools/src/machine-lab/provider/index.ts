// The lab as a provider: a machine is a lab machine, and a cluster is a balancer.

import {
  type ClusterContext,
  type ClusterDriver,
  defineInfraCluster,
  defineInfraMachine,
  defineProvider,
  defineTemplate,
  type Instance,
  type MachineContext,
  type MachineDriver,
  ProviderError,
} from "@ironherd/core/provider";
import * as z from "zod";
import { type Balancer, clientFor, type LabMachine, nameIn, providerIDOf } from "./client.ts";

const LabCluster = defineInfraCluster({
  version: "v1alpha1",
  kind: "LabCluster",
  description: "A balancer for the API servers of a cluster in the machine lab.",
  spec: z.object({}),
});

const machineSpec = z.object({
  version: z.string().optional().describe("The version of Kubernetes on its disk. The Machine's unless set."),
});

const LabMachineKind = defineInfraMachine({
  version: "v1alpha1",
  kind: "LabMachine",
  description: "A machine in the machine lab.",
  spec: machineSpec,
});

interface Inputs {
  version: string;
  /** Of the balancer that a control-plane machine joins. */
  endpoint?: string;
}

const TIMING = { settleMs: 2_000, pollMs: 1_000 };

const instanceOf = ({ name, on, address, tags }: LabMachine): Instance => ({
  providerID: providerIDOf(name),
  identity: tags.identity,
  state: on ? "running" : "stopped",
  addresses: [{ type: "InternalIP", address }],
});

async function connectMachine(
  context: MachineContext<Inputs>,
): Promise<MachineDriver<z.output<typeof machineSpec>, Inputs>> {
  const { identity, providerID, object, machine, cluster, infraCluster } = context;
  const client = clientFor(context);
  const isOwn = ({ name, tags }: LabMachine) => tags.identity === identity || providerIDOf(name) === providerID;
  return {
    ...TIMING,
    account: `the machine lab "${(await client.inventory()).lab}"`,
    idempotent: true,
    steady: true,
    observe: async () => (await client.inventory()).machines.filter(isOwn).map(instanceOf),
    async resolve({ version = machine?.version }) {
      if (!version) throw new ProviderError("InvalidSpec", "Give the Machine or the LabMachine a spec.version");
      const { host, port } = infraCluster?.spec?.controlPlaneEndpoint ?? {};
      return { version, endpoint: machine?.controlPlane && host ? `${host}:${port}` : undefined };
    },
    async create({ version, endpoint }, { value }) {
      const tags = { identity, ...(cluster?.identity && { cluster: cluster.identity }), ...(endpoint && { endpoint }) };
      const request = { version, tags, userData: value.toString("base64") };
      return instanceOf((await client.launch(object.metadata.name, request)).machines.find(isOwn)!);
    },
    delete: async (id) => void (await client.destroy(nameIn(id))),
  };
}

async function connectCluster(context: ClusterContext): Promise<ClusterDriver> {
  const { identity, object } = context;
  const client = clientFor(context);
  // A balancer that another manager made is adopted if it is named by the object's UID.
  const isOwn = ({ name }: Balancer) => name === identity || name === object.metadata.uid;
  return {
    ...TIMING,
    account: `the machine lab "${(await client.inventory()).lab}"`,
    observe: async () => (await client.inventory()).balancers.filter(isOwn).map(({ name }) => `balancer ${name}`),
    async ensure() {
      const balancer =
        (await client.inventory()).balancers.find(isOwn) ?? (await client.balance(identity)).balancers.find(isOwn)!;
      const [host = "", port] = balancer.endpoint.split(":");
      return { endpoint: { host, port: Number(port) } };
    },
    async delete() {
      for (const { name } of (await client.inventory()).balancers.filter(isOwn)) await client.unbalance(name);
    },
  };
}

export default defineProvider({
  name: "lab",
  description: "Machines that boot in namespaces of this computer.",
  kinds: [LabCluster, LabMachineKind, defineTemplate(LabMachineKind)],
  interceptsWrites: true,
  machine: {
    kind: LabMachineKind,
    connect: connectMachine,
    async list(context, of) {
      const { machines } = await clientFor(context).inventory();
      const isWanted = ({ tags }: LabMachine) =>
        tags.cluster !== undefined && (of?.anyCluster || tags.cluster === context.cluster?.identity);
      return machines.filter(isWanted).map(instanceOf);
    },
  },
  cluster: { kind: LabCluster, connect: connectCluster },
});
