// A simulated group: each poll launches what it lacks, and replaces one outdated instance.

import { randomUUID } from "node:crypto";
import { Node } from "../../api/kinds/builtin.ts";
import { count } from "../../api/words.ts";
import { inParallel } from "../../runtime/parallel.ts";
import { definePoolActuator, type PoolContext, type PoolDriver } from "../../sdk/pool.ts";
import { ignoring } from "../../store/errors.ts";
import { listAll } from "../../store/store.ts";
import { SimulatedInstance, simulatedStores } from "./cloud.ts";
import { SimulatedMachinePool } from "./kinds.ts";
import { addressFor, ID_PREFIX, instanceOf, isIntercepted, nodeOf, type Place, placeOf, TIMING } from "./shared.ts";

async function connect({
  host,
  identity,
  object,
  cluster,
  infraCluster,
  recorded,
}: PoolContext<Place>): Promise<PoolDriver<unknown, Place>> {
  const place = recorded ?? placeOf(infraCluster, host);
  const stores = host.once(simulatedStores);
  const [cloud, nodes] = [await stores.cloud(place.directory), await stores.nodes(place.directory, place.network)];
  const members = async () => (await listAll(cloud, SimulatedInstance, { fields: { "spec.pool": identity } })).items;
  const nodeName = (name: string) => `${object.metadata.name.slice(0, 51)}-${name.slice(-11)}`;

  async function launch(revision: string | undefined, zone: string | undefined): Promise<void> {
    const name = randomUUID();
    if (isIntercepted(host, "CreateInstance", object.metadata.name)) return;
    const spec = { cluster: cluster?.identity ?? "", zone, address: addressFor(name), pool: identity, revision };
    await cloud.create(SimulatedInstance, { metadata: { name }, spec });
  }

  async function terminate({ metadata: { name } }: SimulatedInstance): Promise<void> {
    if (isIntercepted(host, "DeleteInstance", name)) return;
    await nodes.delete(Node, { name: nodeName(name) });
    await cloud.delete(SimulatedInstance, { name });
  }

  return {
    ...TIMING,
    account: `the simulated cloud in ${place.directory}`,
    location: place,
    observe: async () => (await members()).map((instance) => instanceOf(instance).providerID),

    async ensure(_, { replicas: declared, autoscaled, template, failureDomains }) {
      const before = await members();
      const replicas = autoscaled && before.length > 0 ? before.length : declared;
      const revision = template?.revision ?? before[0]?.spec.revision;
      const isOutdated = ({ spec }: SimulatedInstance) => spec.revision !== revision;
      const surplus = Math.max(before.length - replicas, Number(before.some(isOutdated)));
      const leaving = before.toSorted((a, b) => Number(isOutdated(b)) - Number(isOutdated(a))).slice(0, surplus);
      for (const instance of leaving) await terminate(instance);
      for (let size = before.length - leaving.length; size < replicas; size++)
        await launch(revision, failureDomains[size % failureDomains.length]);

      const after = await members();
      const instances = after.map((instance) => instanceOf(instance).providerID);
      const unlisted = after.filter(
        (one) => !host.intercept && !object.spec?.providerIDList?.includes(instanceOf(one).providerID),
      );
      for (const {
        metadata: { name },
      } of unlisted)
        await nodes.create(Node, nodeOf(nodeName(name), name)).catch(ignoring("AlreadyExists"));
      const { length: outdated } = after.filter(isOutdated);
      const rollout = outdated > 0 ? `Replacing ${count(outdated, "instance")}` : undefined;
      return { group: { providerID: ID_PREFIX + identity, replicas, instances, rollout } };
    },

    delete: async () => inParallel(await members(), terminate),
  };
}

export const simulatedPool = definePoolActuator({
  kind: SimulatedMachinePool,
  rollingFields: ["cpus", "memoryGiB"],
  connect,
});
