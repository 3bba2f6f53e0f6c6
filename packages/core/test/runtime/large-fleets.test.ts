// What keeps requests, connections and memory from growing with a fleet.

import { once } from "node:events";
import { createServer } from "node:http";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import * as core from "@ironherd/core";
import { needs, startKubernetes } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { memoized } from "../../src/api/collections.ts";
import { readStore } from "../../src/ops/read.ts";
import { byCluster } from "../../src/reconciler/indexes.ts";
import { Cache } from "../../src/runtime/cache.ts";
import { Client } from "../../src/runtime/client.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { KubernetesStore } from "../../src/store/kubernetes/kubernetes-store.ts";
import { cluster, deafTo, intercepted, namesOf, newFleet, pool, simulatedWith } from "../support/fleet.ts";

const at = (name) => ({ namespace: "default", name });
const names = Array.from({ length: 60 }, (_, index) => `object-${index}`);

needs("kubernetes")("on a real API server", () => {
  test("many Secrets share one watch, which brings their changes and no other Secret's data", async () => {
    const lab = await startKubernetes();
    const real = await core.openStore({ home: "kubernetes", kubeconfigs: [lab.kubeconfig] });
    const [watches, received] = [new Set(), []];
    let expired = false;
    const store = intercepted(real, {
      async *watch(watch, type, options) {
        watches.add(options.name);
        for await (const event of watch(type, options)) {
          if (!options.name && event.object?.metadata.name === names[58] && !expired) {
            expired = true;
            throw new core.StoreError("Expired", "too old");
          }
          received.push(JSON.stringify(event));
          yield event;
        }
      },
    });
    const cache = new Cache({ store, clock: core.systemClock, log: silentLogger });
    onTestFinished(async () => (cache.stop(), await real.close(), lab.stop()));
    const client = new Client(cache);
    const valueOf = async (name) => (await client.get(core.Secret, at(name)))?.data.value;
    expect(await Promise.all(names.map(valueOf))).toEqual(names.map(() => undefined));

    await real.create(core.Secret, { metadata: at("other"), data: { value: btoa("canary") } });
    await real.create(core.Secret, { metadata: at(names[59]), data: { value: btoa("a") } });
    await expect.poll(() => valueOf(names[59])).toBe(btoa("a"));
    await real.patch(core.Secret, at(names[59]), { data: { value: btoa("b") } });
    await expect.poll(() => valueOf(names[59])).toBe(btoa("b"));
    await real.delete(core.Secret, at(names[59]));
    await expect.poll(() => valueOf(names[59])).toBeUndefined();
    await real.create(core.Secret, { metadata: at(names[58]), data: { value: btoa("c") } });
    await expect.poll(() => valueOf(names[58])).toBe(btoa("c"));
    expect([watches.size, expired]).toEqual([33, true]);
    expect(received.join()).toContain('"other"');
    expect(received.join()).not.toContain(btoa("canary"));
  });
});

test("deletions keep their connection", async () => {
  const closing = [];
  const server = createServer((request, response) =>
    request.resume().on("end", () => response.writeHead(404).end("{}")),
  );
  server.on("connection", (socket) => socket.on("close", () => closing.push(socket)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const store = new KubernetesStore({ url, credentials: async () => ({ headers: {}, tls: {} }) });
  onTestFinished(() => store.close().then(() => void server.close()));
  for (const name of names.slice(0, 10)) await store.delete(core.Machine, at(name));
  expect(closing).toHaveLength(0);
});

test("a command that reads many objects of a kind lists them, but never Secrets", async () => {
  const fleet = await newFleet();
  const requests = [];
  const counted =
    (verb) =>
    (send, type, ...rest) => (requests.push(`${verb} ${type.kind}`), send(type, ...rest));
  const read = readStore(intercepted(fleet.store, { get: counted("get"), list: counted("list") }), fleet.registry);
  for (const type of [core.ConfigMap, core.Secret]) {
    await fleet.store.create(type, { metadata: at(names[50]) });
    const found = await Promise.all(names.map((name) => read.get(type, at(name))));
    expect(found.filter(Boolean).map(({ metadata }) => metadata.name)).toEqual([names[50]]);
  }
  const count = (request) => requests.filter((one) => one === request).length;
  expect(["get ConfigMap", "list ConfigMap", "get Secret", "list Secret"].map(count)).toEqual([20, 1, 60, 0]);
});

test("a confirmation lists nothing only once the watch has delivered a write that is recent enough", async () => {
  const fleet = await newFleet({ clock: { now: () => 1_000, after: () => () => {} } });
  const machine = await fleet.store.create(core.Machine, { metadata: at("a"), spec: { clusterName: "demo" } });

  async function listsAfterWrite(store, written) {
    let lists = 0;
    const counting = intercepted(store, { list: (list, ...args) => (lists++, list(...args)) });
    const cache = new Cache({ store: counting, clock: fleet.clock, log: silentLogger });
    onTestFinished(() => cache.stop());
    const client = new Client(cache);
    await client.patch(core.Machine, await client.get(core.Machine, machine.metadata), { spec: { version: written } });
    await expect
      .poll(() => cache.running(core.Machine, {}).indexer.freshAt)
      .toBe(store === fleet.store ? 1_000 : -Infinity);
    const counts = [];
    for (const freshAt of [1_000, 1_001, undefined]) {
      lists = 0;
      await client.confirm(core.Machine, { index: byCluster, bucket: at("demo"), freshAt }, async () => ["step"]);
      counts.push(lists);
    }
    return counts;
  }
  expect(await listsAfterWrite(fleet.store, "v1")).toEqual([0, 1, 1]);
  expect(await listsAfterWrite(deafTo(fleet.store, "Machine"), "v2")).toEqual([1, 1, 1]);
});

test("refreshes that have to wait share one list, which shows each what has come and gone", async () => {
  const fleet = await newFleet();
  const create = (name, clusterName) =>
    fleet.store.create(core.Machine, { metadata: { ...at(name), labels: { of: clusterName } }, spec: { clusterName } });
  const clusters = names.slice(0, 10);
  for (const name of clusters) await create(`old-${name}`, name);
  let lists = 0;
  const store = intercepted(deafTo(fleet.store, "Machine"), { list: (list, ...args) => (lists++, list(...args)) });
  const cache = new Cache({ store, clock: fleet.clock, log: silentLogger });
  onTestFinished(() => cache.stop());
  const client = new Client(cache);
  await client.get(core.Machine, at("any"));
  for (const name of clusters)
    await Promise.all([fleet.delete(core.Machine, `old-${name}`), create(`new-${name}`, name)]);

  lists = 0;
  const confirmed = clusters.map((name) => {
    const query = { index: byCluster, bucket: at(name), selectors: [{ matchLabels: { of: name } }] };
    return client.confirm(core.Machine, query, async () =>
      namesOf(await client.select(core.Machine, byCluster, at(name))),
    );
  });
  expect([await Promise.all(confirmed), lists]).toEqual([clusters.map((name) => [`new-${name}`]), 2]);
});

test.for([20, 21])(
  "clusters in %i namespaces share watches only beyond 20, and no other namespace is touched",
  async (count) => {
    const spares = new Set();
    const reconcile = async ({ metadata }) => (spares.add(metadata.namespace), core.done);
    const controllers = () => [{ name: "spares", type: core.ClusterClass, takesSpares: true, reconcile }];
    const fleet = await newFleet({ providers: [simulatedWith((driver) => driver, { controllers })] });
    const namespaces = names.slice(0, count);
    for (const namespace of [...namespaces, "other"]) {
      await fleet.store.create(core.Namespace, { metadata: { name: namespace } });
      await fleet.apply(
        ...[...cluster(), pool(1)].map((one) => ({ ...one, metadata: { ...one.metadata, namespace } })),
      );
      await fleet.store.create(core.ClusterClass, { metadata: { namespace, name: "spare" }, spec: {} });
    }
    const watched = new Set();
    const store = intercepted(fleet.store, {
      watch: (watch, type, options) => (type === core.Machine && watched.add(options.namespace), watch(type, options)),
    });

    const clusters = namespaces.map((namespace) => ({ namespace, name: "demo" }));
    const { registry, stateDirectory } = fleet;
    await core.converge({ store, registry, stateDirectory, clusters, until: { stage: "ready" } });
    expect(watched).toEqual(new Set(count > 20 ? [undefined] : namespaces));
    expect((await fleet.machines()).map(({ metadata }) => metadata.namespace).toSorted()).toEqual(
      namespaces.toSorted(),
    );
    expect(spares).toEqual(new Set(namespaces));
  },
);

test("a controller keeps no outdated version of an object in memory", async () => {
  setFlagsFromString("--expose-gc");
  const collectGarbage = runInNewContext("gc");
  const seen = [];
  const reconcile = async (object) => (seen.push(new WeakRef(object)), core.done);
  const controllers = () => [{ name: "watcher", type: core.ClusterClass, reconcile }];
  const fleet = await newFleet({ providers: [simulatedWith((driver) => driver, { controllers })] });
  await fleet.store.create(core.ClusterClass, { metadata: at("a"), spec: {} });
  fleet.manage();
  for (const step of ["1", "2", "3"]) {
    await fleet.quiet();
    await fleet.annotate(core.ClusterClass, "a", { step });
  }
  await fleet.quiet();
  collectGarbage();
  expect([seen[0].deref(), seen.at(-1).deref()?.metadata.annotations]).toEqual([undefined, { step: "3" }]);
});

test("a cache keeps its peer's copy of an object, but only of the same version", async () => {
  const fleet = await newFleet();
  const [peer, cache] = [deafTo(fleet.store, "Machine"), fleet.store].map(
    (store) => new Cache({ store, clock: fleet.clock, log: silentLogger }),
  );
  onTestFinished(() => (peer.stop(), cache.stop()));
  cache.peer = () => peer;
  const [writer, reader] = [new Client(peer), new Client(cache)];
  await Promise.all([writer, reader].map((client) => client.get(core.Machine, at("a"))));
  const written = await writer.create(core.Machine, { metadata: at("a"), spec: { clusterName: "demo" } });
  await expect.poll(() => reader.get(core.Machine, at("a"))).toBe(written);
  const patched = await fleet.patch(core.Machine, "a", { spec: { version: "v1.34.0" } });
  await expect.poll(() => reader.get(core.Machine, at("a"))).toEqual(patched);
});

test("a memoized result leaves no trace on its object or on a copy, and a failure is not kept", () => {
  let calls = 0;
  const sizeOf = memoized(({ size }) => {
    if (++calls === 1) throw new Error("first");
    return size;
  });
  const object = { size: 1 };
  expect(() => sizeOf(object)).toThrow("first");
  expect([sizeOf(object), sizeOf(object), calls, Reflect.ownKeys(object)]).toEqual([1, 1, 2, ["size"]]);
  expect([sizeOf({ ...object, size: 2 }), sizeOf(Object.freeze({ size: 3 }))]).toEqual([2, 3]);
});
