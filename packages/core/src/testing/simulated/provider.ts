import * as z from "zod";
import { Namespace, Node } from "../../api/kinds/builtin.ts";
import { ProviderError } from "../../sdk/errors.ts";
import type { MachineContext } from "../../sdk/machine.ts";
import { definePlatform } from "../../sdk/platform.ts";
import { defineProvider } from "../../sdk/provider.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll } from "../../store/store.ts";
import { openSimulatedNodes, SimulatedInstance, SimulatedNetwork, simulatedStores } from "./cloud.ts";
import { SimulatedCluster, SimulatedMachine, SimulatedMachinePool, SimulatedMachineTemplate } from "./kinds.ts";
import { simulatedPool } from "./pool.ts";
import {
  addressFor,
  directoryOf,
  ID_PREFIX,
  instanceOf,
  isIntercepted,
  nodeOf,
  type Place,
  placeOf,
  TIMING,
} from "./shared.ts";

async function connectMachine(context: MachineContext<Place>) {
  const { host, identity, object, recorded, providerID, machine, cluster, infraCluster } = context;
  const place = recorded ?? placeOf(infraCluster, host);
  const stores = host.once(simulatedStores);
  const cloud = await stores.cloud(place.directory);
  const nodes = await stores.nodes(place.directory, place.network);
  const nodeName = `${object.metadata.name.slice(0, 57)}-${identity.slice(-5)}`;
  return {
    ...TIMING,
    account: `the simulated cloud in ${place.directory}`,
    idempotent: true,
    async observe() {
      const names = new Set([identity, providerID?.slice(ID_PREFIX.length) ?? identity]);
      const found = await Promise.all([...names].map((name) => cloud.get(SimulatedInstance, { name })));
      return found.flatMap((instance) => (instance ? [instanceOf(instance)] : []));
    },
    async resolve() {
      if (infraCluster?.kind === SimulatedCluster.kind) return place;
      const message = "A SimulatedMachine needs a SimulatedCluster as its cluster's infrastructure";
      throw new ProviderError("InvalidSpec", message);
    },
    async create() {
      if (isIntercepted(host, "CreateInstance", nodeName)) throw new ProviderError("InvalidSpec", "This is a dry run");
      // The Node is created first, because a later reconcile that finds the instance does not call `create` again.
      await nodes.create(Node, nodeOf(nodeName, identity)).catch(ignoring("AlreadyExists"));
      const draft = {
        metadata: { name: identity },
        spec: { cluster: cluster?.identity ?? "", zone: machine?.failureDomain, address: addressFor(identity) },
      };
      const created = await cloud.create(SimulatedInstance, draft).catch(ignoring("AlreadyExists"));
      return instanceOf(created ?? (draft as SimulatedInstance));
    },
    async delete(id: string) {
      if (isIntercepted(host, "DeleteInstance", id)) return;
      await cloud.delete(SimulatedInstance, { name: id.slice(ID_PREFIX.length) });
    },
    async cleanUp() {
      if (providerID === undefined && !host.intercept) await nodes.delete(Node, { name: nodeName });
    },
  };
}

/** A provider that needs no account. It is for the first run, for tests and for benchmarks. */
export const simulatedProvider = defineProvider({
  name: "simulated",
  description: "Simulated machines and Nodes, kept in files. Nothing real is created.",
  kinds: [SimulatedCluster, SimulatedMachine, SimulatedMachineTemplate, SimulatedMachinePool],
  interceptsWrites: true,
  templates: { default: new URL("../../../templates/simulated.yaml", import.meta.url) },

  platform: definePlatform({
    type: "Simulated",
    field: "simulated",
    clusterSettings: z.object({ directory: z.string().optional() }),
    poolSettings: (SimulatedMachine.spec as z.ZodObject).pick({ cpus: true, memoryGiB: true }),
    infraCluster: (settings) => settings,
    machine: (spec) => ({ spec }),
    cloud: { name: "simulated", config: ({ text }) => ({ text }) },
  }),

  machine: {
    kind: SimulatedMachine,
    inPlaceFields: [],
    connect: connectMachine,
    async list({ host, cluster, infraCluster }, of) {
      const cloud = await host.once(simulatedStores).cloud(directoryOf(infraCluster, host));
      const fields = of?.anyCluster ? undefined : { "spec.cluster": cluster?.identity ?? "" };
      return (await listAll(cloud, SimulatedInstance, { fields })).items.map(instanceOf);
    },
    capacity: async ({ cpus, memoryGiB }) => ({
      resources: { cpu: String(cpus), memory: `${memoryGiB}Gi` },
      architecture: "amd64",
    }),
  },

  pool: simulatedPool,

  cluster: {
    kind: SimulatedCluster,
    async connect({ host, identity: name, object }) {
      const directory = directoryOf(object, host);
      const cloud = await host.once(simulatedStores).cloud(directory);
      return {
        ...TIMING,
        account: `the simulated cloud in ${directory}`,
        observe: async () => ((await cloud.get(SimulatedNetwork, { name })) ? ["the simulated network"] : []),
        async ensure(spec) {
          if (!(await cloud.get(SimulatedNetwork, { name })) && !isIntercepted(host, "CreateNetwork", name))
            await cloud.create(SimulatedNetwork, { metadata: { name } }).catch(ignoring("AlreadyExists"));
          return {
            endpoint: { host: `${object.metadata.name}.simulated.invalid`, port: 6443 },
            failureDomains: spec.zones.map((zone) => ({ name: zone, controlPlane: true })),
            spec: { directory: spec.directory ?? directory },
          };
        },
        async delete() {
          if (!isIntercepted(host, "DeleteNetwork", name)) await cloud.delete(SimulatedNetwork, { name });
        },
      };
    },
    plan: ({ before, object }) =>
      before ? [] : [{ action: "create", type: "simulated network", name: object.metadata.name }],
    async openWorkload(object, host) {
      const { directory, network } = placeOf(object, host);
      const nodes = await openSimulatedNodes(directory, network);
      if (!host.intercept)
        await nodes.create(Namespace, { metadata: { name: "kube-system" } }).catch(ignoring("AlreadyExists"));
      return nodes;
    },
  },
});
