// Two managers that split a fleet by label, on a real API server.

import { once } from "node:events";
import * as core from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { needs, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lease } from "../../src/api/kinds/builtin.ts";
import { exclusionsFor, hidesOwn } from "../../src/runtime/exclusions.ts";
import { cluster, deafTo, fastClock, intercepted, newFleet, pool, simulatedWith } from "../support/fleet.ts";

const FILTER = "cluster.x-k8s.io/watch-filter";
const NAME = "cluster.x-k8s.io/cluster-name";
const refs = (...keys) => keys.map((key) => ({ namespace: key.split("/")[0], name: key.split("/")[1] }));

test("a shard excludes others' namespaces, and in its own namespaces the names that none of its clusters has", () => {
  const others = refs("a/blue", "a/green", "b/red", "hosted-gold/gold");
  const division = { own: refs("a/red", "c/green"), others, makers: refs("hosted/gold") };
  const exclusions = exclusionsFor(division);
  expect(exclusions).toEqual({ namespaces: ["b"], clusters: ["blue"] });
  const hides = (...own) => hidesOwn(exclusions, { ...division, own: refs(...own) });
  expect([hides("a/red", "d/new"), hides("b/new"), hides("d/blue")]).toEqual([false, true, true]);
});

needs("kubernetes")("label shards", () => {
  let lab, store;
  let serial = 0;
  beforeAll(async () => {
    lab = await startKubernetes();
    store = await core.openStore({ home: "kubernetes", kubeconfigs: [lab.kubeconfig] });
    await core.installCrds(store, new core.Registry([simulatedProvider]));
  });
  afterAll(() => Promise.all([store?.close(), lab?.stop()]));

  async function shards() {
    const prefix = `t${++serial}`;
    const fleet = await newFleet({ store, clock: fastClock(4) });
    const list = async (type, namespace) => (await store.list(type, { namespace: `${prefix}-${namespace}` })).items;
    const ref = (key) => ({ namespace: `${prefix}-${key.split("/")[0]}`, name: key.split("/")[1] });
    const of = async (key) =>
      (await list(core.Machine, key.split("/")[0])).filter(({ spec }) => spec.clusterName === ref(key).name);
    return {
      ...fleet,
      ref,
      of,
      running: (key, count) =>
        expect
          .poll(async () => (await of(key)).map(({ status }) => status?.phase))
          .toEqual(Array(count).fill("Running")),
      relabel: (key, shard) =>
        store.patch(core.Cluster, ref(key), { metadata: { labels: { [FILTER]: prefix + shard } } }),
      scale: (key, replicas) =>
        store.patch(core.MachineDeployment, { ...ref(key), name: `${ref(key).name}-pool` }, { spec: { replicas } }),
      async declare(key, shard) {
        const { namespace, name } = ref(key);
        const text = JSON.stringify([...cluster(), pool(1, { name: `${name}-pool` })]).replaceAll(
          '"demo"',
          `"${name}"`,
        );
        const objects = JSON.parse(text).map((one) => ({ ...one, metadata: { ...one.metadata, namespace } }));
        objects[0].metadata.labels = { [FILTER]: prefix + shard };
        await fleet.apply(...objects);
      },
      /** `received` has the cluster of each Machine and SimulatedMachine that its lists and watches have brought. */
      manager(shard, { create = (send) => send(), reach = store } = {}) {
        const received = new Set();
        const note = ({ kind, metadata }) =>
          kind.endsWith("Machine") &&
          received.add(`${metadata.namespace.slice(prefix.length + 1)}/${metadata.labels?.[NAME]}`);
        const watched = intercepted(reach, {
          list: (send, ...args) => send(...args).then((page) => (page.items.forEach(note), page)),
          async *watch(send, ...args) {
            for await (const event of send(...args)) yield (event.object && note(event.object), event);
          },
        });
        const provider = simulatedWith((driver) => ({
          ...driver,
          create: (...args) => create(() => driver.create(...args)),
        }));
        const options = {
          store: watched,
          registry: new core.Registry([provider]),
          watchFilter: prefix + shard,
          leaseSeconds: 40,
        };
        return Object.assign(fleet.manage(options), { received });
      },
    };
  }

  test("each lists and watches only its own clusters' machines, and takes in a new cluster where it had none", async () => {
    const fleet = await shards();
    const clusters = { "a/red": "east", "a/blue": "west", "b/red": "west", "c/green": "east" };
    for (const [key, shard] of Object.entries(clusters)) await fleet.declare(key, shard);
    const east = fleet.manager("east");
    fleet.manager("west");
    for (const key of Object.keys(clusters)) await fleet.running(key, 1);
    expect([...east.received].sort()).toEqual(["a/red", "c/green"]);

    await fleet.declare("b/blue", "east");
    await fleet.running("b/blue", 1);
    expect([(await fleet.instances()).length, fleet.errors]).toEqual([5, []]);
  });

  test("a relabelled cluster waits for the launch that its old manager has in flight, which then stops watching it", async () => {
    const fleet = await shards();
    await fleet.declare("a/red", "east");
    const calls = [];
    let finish;
    const held = new Promise((resolve) => (finish = resolve));
    const east = fleet.manager("east", { create: async (send) => (calls.push("east"), await held, send()) });
    let asked = 0;
    const counting = intercepted(store, {
      get: (get, type, ref, options) => (
        (asked += Number(ref.name.startsWith("ironherd-cluster-"))),
        get(type, ref, options)
      ),
    });
    const west = fleet.manager("west", { create: (send) => (calls.push("west"), send()), reach: counting });
    await expect.poll(() => calls).toEqual(["east"]);

    await fleet.relabel("a/red", "west");
    await fleet.scale("a/red", 2);
    await expect.poll(() => asked).toBeGreaterThan(3);
    expect([calls, west.headcount(), (await fleet.of("a/red")).length]).toEqual([["east"], [], 1]);
    finish();
    await fleet.running("a/red", 2);
    expect([calls, (await fleet.instances()).length]).toEqual([["east", "west"], 2]);

    const [{ metadata }] = await fleet.of("a/red");
    let touches = 0;
    const isSeenByEast = async () => {
      east.received.clear();
      west.received.clear();
      await store.patch(core.Machine, metadata, { metadata: { annotations: { touch: String(++touches) } } });
      await expect.poll(() => west.received.size).toBe(1);
      return east.received.size > 0;
    };
    await expect.poll(isSeenByEast, { interval: 500, timeout: 60_000 }).toBe(false);
    expect(east.headcount()).toEqual([]);
  });

  test("an old manager that has not seen the new label keeps the cluster, until it stops", async () => {
    const fleet = await shards();
    await fleet.declare("a/red", "east");
    const first = fleet.manager("east");
    await fleet.running("a/red", 1);
    await first.stop();
    // The reply to a write would show it the label too.
    const patch = (send, type, ref, change, options) =>
      type.kind === "Cluster"
        ? once(options.signal, "abort").then(() => Promise.reject(new Error("stopped")))
        : send(type, ref, change, options);
    const east = fleet.manager("east", { reach: intercepted(deafTo(store, "Cluster"), { patch }) });
    await expect.poll(() => east.headcount()).toHaveLength(1);
    const west = fleet.manager("west");
    await fleet.relabel("a/red", "west");
    await fleet.scale("a/red", 2);
    await fleet.running("a/red", 2);
    expect(west.headcount()).toEqual([]);

    await east.stop();
    await fleet.scale("a/red", 3);
    await fleet.running("a/red", 3);
    expect(await fleet.instances()).toHaveLength(3);
  });

  test("a Machine that gets the name label of another shard's cluster has it corrected, and is not replaced", async () => {
    const fleet = await shards();
    await fleet.declare("a/red", "east");
    await fleet.declare("a/blue", "west");
    const mislabel = ({ metadata }) =>
      store.patch(core.Machine, metadata, { metadata: { labels: { [NAME]: "blue" } } });
    const labels = async () => (await fleet.of("a/red")).map(({ metadata }) => metadata.labels[NAME]);
    const east = fleet.manager("east");
    await fleet.running("a/red", 1);
    await mislabel((await fleet.of("a/red"))[0]);
    await expect.poll(labels).toEqual(["red"]);

    await east.stop();
    await mislabel((await fleet.of("a/red"))[0]);
    fleet.manager("west");
    await expect.poll(labels).toEqual(["red"]);
    await fleet.running("a/blue", 1);
    expect(await fleet.instances()).toHaveLength(2);
  });

  test("a cluster's Lease goes with the cluster", async () => {
    const fleet = await shards();
    const leases = async () =>
      (await store.list(Lease, { namespace: "kube-system" })).items.filter(({ metadata }) =>
        metadata.annotations?.["ironherd.io/cluster"]?.includes(fleet.ref("a/red").namespace),
      );
    await fleet.declare("a/red", "east");
    fleet.manager("east");
    await fleet.running("a/red", 1);
    expect(await leases()).toHaveLength(1);
    await store.delete(core.Cluster, fleet.ref("a/red"));
    await expect.poll(leases).toEqual([]);
    expect(await fleet.instances()).toEqual([]);
  });
});
