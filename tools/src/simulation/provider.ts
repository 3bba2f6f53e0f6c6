// The simulated provider's kinds, with drivers that go to the simulation's cloud and meet its faults.

import { type Instance, type Provider, ProviderError, type Store } from "@ironherd/core";
import { type BatchLauncher, claimAddress, releaseAddress } from "@ironherd/core/provider";
import { SimulatedCluster, SimulatedMachine, simulatedProvider } from "@ironherd/core/testing";
import { type Cloud, type Server, SETTLE_MS } from "./cloud.ts";
import { ADDRESS_POOL, ADDRESSED, ENDPOINT } from "./manifests.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

export interface ProviderParts {
  world: World;
  process: Process;
  cloud: Cloud;
  nodes: Store;
  /** Hears of each call that would change something, as it is sent. */
  onChange: (what: string) => void;
}

const ACCOUNT = { account: "the simulation's account", settleMs: SETTLE_MS, pollMs: 2_000 };

const instanceOf = ({ providerID, identity, state, slot, untagged }: Server): Instance => ({
  providerID,
  identity: untagged ? undefined : identity,
  state,
  slot,
});

export function providerFor({ world: { weather, style }, process, cloud, nodes, onChange }: ProviderParts): Provider {
  function ask<T>(signal: AbortSignal, work: (replyIsLost: boolean) => T): Promise<T> {
    const effect = () => {
      if (weather.strikes("cloudThrottling")) throw new ProviderError("Throttled", "the cloud is busy");
      if (weather.strikes("cloudLostRequest")) throw new Error("the cloud cannot be reached");
      const replyIsLost = weather.strikes("cloudLostReply");
      const result = work(replyIsLost);
      if (replyIsLost) throw new Error("the cloud's reply was lost");
      return result;
    };
    return process.call({ signal, effect });
  }

  function change<T>(what: string, signal: AbortSignal, work: (replyIsLost: boolean) => T): Promise<T> {
    if (process.alive && !signal.aborted) onChange(`asked the cloud to ${what}`);
    process.note(`asks the cloud to ${what}`);
    const reply = ask(signal, work);
    if (process.alive && weather.strikes("crashAtCloud")) process.end("crashes");
    return reply;
  }

  return {
    ...simulatedProvider,
    machine: {
      kind: SimulatedMachine,
      list: ({ signal }) => ask(signal, () => cloud.search(({ foreign }) => !foreign).map(instanceOf)),
      async connect(context) {
        const { identity, providerID, slots = [], machine, signal } = context;
        const { name } = context.object.metadata;
        let address: string | undefined;
        const addressing = {
          async prepare() {
            const claimed = await claimAddress(context, `${name}-lan`, ADDRESS_POOL);
            address = claimed.address?.address;
            return claimed;
          },
          cleanUp: () => releaseAddress(context, `${name}-lan`),
        };
        const isOurs = (server: Server) =>
          (server.identity === identity && !server.untagged) ||
          server.providerID === providerID ||
          slots.some(({ token, index }) => server.slot?.token === token && server.slot.index === index);
        const batches: BatchLauncher = {
          maxSize: 4,
          instanceRate: { perSecond: 2, burst: 8 },
          keyOf: () => (machine?.controlPlane ? undefined : "workers"),
          stage: () => change(`store the data of ${name}`, signal, () => void cloud.staged.set(identity, name)),
          create: (_inputs, _bootstrap, batch) =>
            change(`launch the batch ${batch.token}`, signal, (replyIsLost) =>
              cloud.launchBatch(batch, batch.token, replyIsLost).map(instanceOf),
            ),
        };
        async function ensure({ providerID: id }: Instance): Promise<void> {
          const isUntagged = cloud.servers.some((server) => server.providerID === id && server.untagged);
          if (isUntagged) await change(`tag ${id}`, signal, () => cloud.tag(id, name, identity));
        }
        return {
          ...ACCOUNT,
          ...(style === ADDRESSED && addressing),
          idempotent: cloud.hasKeys,
          launchRate: { perSecond: 2, burst: 3 },
          batches,
          ensure,
          observe: () => ask(signal, () => cloud.search(isOurs).map(instanceOf)),
          resolve: () => ask(signal, () => ({ image: "image-1" })),
          create: (_inputs, { value: userData }) =>
            change(`launch ${name}`, signal, (replyIsLost) =>
              instanceOf(cloud.launch({ name, identity, key: identity, address, userData, replyIsLost })),
            ),
          delete: (id) => change(`terminate ${id}`, signal, () => cloud.terminate(id)),
        };
      },
    },
    cluster: {
      kind: SimulatedCluster,
      list: ({ signal }) => ask(signal, () => cloud.networks.visible()),
      openWorkload: async () => nodes,
      async connect({ identity, signal }) {
        const { networks } = cloud;
        const search = () => ask(signal, () => networks.search(identity));
        const create = () => change("make the network", signal, () => networks.create(identity));
        return {
          ...ACCOUNT,
          recordsCreates: networks.repeatable,
          observe: async () => (await search()).map(() => "the network"),
          async ensure(_spec, creates) {
            const network = networks.repeatable
              ? ((await search())[0] ?? (await creates.send("network", create)))
              : await create();
            return network ? { endpoint: ENDPOINT } : { waitingFor: "the network to show" };
          },
          delete: () => change("delete the network", signal, () => networks.delete(identity)),
        };
      },
    },
  };
}
