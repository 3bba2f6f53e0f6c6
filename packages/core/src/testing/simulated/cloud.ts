// The simulated cloud: embedded stores in a folder, so that it outlives the process and is not affected by a move.

import { join } from "node:path";
import { builtin } from "../../api/kinds/builtin.ts";
import type { KubeObject } from "../../api/object.ts";
import { openEmbeddedStore } from "../../store/open.ts";
import type { Store } from "../../store/store.ts";

const GROUP = "simulated.ironherd.io";

/** Named by its cluster's identity. */
export const SimulatedNetwork = builtin(GROUP, "Network", { namespaced: false });

export interface SimulatedInstance extends KubeObject {
  spec: { cluster: string; zone: string | undefined; address: string; pool?: string; revision?: string };
}

/** Named by its machine's identity, which makes a second create fail. */
export const SimulatedInstance = builtin<SimulatedInstance>(GROUP, "Instance", { namespaced: false });

export const openSimulatedCloud = (directory: string) => openEmbeddedStore(join(directory, "cloud.db"));

/** The Nodes of the cluster with this network. */
export const openSimulatedNodes = (directory: string, network: string) =>
  openEmbeddedStore(join(directory, `nodes-${network}.db`));

/** For `host.once`: each store is opened once for a manager. */
export function simulatedStores() {
  const opened = new Map<string, Promise<Store>>();
  const kept = (key: string, open: () => Promise<Store>) => opened.get(key) ?? opened.set(key, open()).get(key)!;
  return {
    cloud: (directory: string) => kept(directory, () => openSimulatedCloud(directory)),
    nodes: (directory: string, network: string) =>
      kept(join(directory, network), () => openSimulatedNodes(directory, network)),
    close: () => Promise.allSettled([...opened.values()].map(async (store) => (await store).close())),
  };
}
