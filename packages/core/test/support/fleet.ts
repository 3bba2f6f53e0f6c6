import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as core from "@ironherd/core";
import {
  openSimulatedCloud,
  openSimulatedNodes,
  SimulatedCluster,
  SimulatedInstance,
  simulatedProvider,
} from "@ironherd/core/testing";
import { expect, onTestFinished } from "vitest";

export const INFRA = "infrastructure.cluster.x-k8s.io";

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "ironherd-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The real clock, running faster, so that minutes of timeouts and backoff pass in moments. */
export function fastClock(factor: number) {
  const start = Date.now();
  return {
    now: () => Math.floor(start + (Date.now() - start) * factor),
    after: (ms, callback) => core.systemClock.after(ms / factor, callback),
  };
}

const capi = (kind, name, spec, metadata = {}) => ({
  apiVersion: "cluster.x-k8s.io/v1beta2",
  kind,
  metadata: { name, ...metadata },
  spec,
});
export const simulated = (kind, name, spec = {}, metadata = {}) => ({
  apiVersion: `${INFRA}/v1alpha1`,
  kind,
  metadata: { name, ...metadata },
  spec,
});

const machineSpec = (kind, name, more) => ({
  clusterName: "demo",
  version: "v1.34.0",
  bootstrap: { dataSecretName: "bootstrap" },
  infrastructureRef: { apiGroup: INFRA, kind, name },
  ...more,
});

/** The cluster "demo", with all that a pool needs. */
export const cluster = (spec = {}) => [
  capi("Cluster", "demo", { infrastructureRef: { apiGroup: INFRA, kind: "SimulatedCluster", name: "demo" }, ...spec }),
  simulated("SimulatedCluster", "demo"),
  simulated("SimulatedMachineTemplate", "small", { template: { spec: {} } }),
  { apiVersion: "v1", kind: "Secret", metadata: { name: "bootstrap" }, stringData: { value: "#cloud-config" } },
];

export const pool = (
  replicas,
  { kind = "MachineDeployment", name = "pool", machine = {}, marks = undefined, metadata = {}, ...spec } = {},
) =>
  capi(
    kind,
    name,
    {
      clusterName: "demo",
      replicas,
      template: { metadata: marks, spec: machineSpec("SimulatedMachineTemplate", "small", machine) },
      ...spec,
    },
    metadata,
  );

/** The MachinePool "pool" and its infrastructure. */
export const machinePool = (replicas, { spec = {}, ...rest } = {}) => [
  pool(replicas, {
    kind: "MachinePool",
    ...rest,
    machine: { infrastructureRef: { apiGroup: INFRA, kind: "SimulatedMachinePool", name: "pool" }, ...rest.machine },
  }),
  simulated("SimulatedMachinePool", "pool", spec),
];

export const handWritten = (name, metadata = {}, spec = {}) => [
  capi("Machine", name, machineSpec("SimulatedMachine", name, spec), metadata),
  simulated("SimulatedMachine", name),
];

export const healthCheck = (spec = {}, name = "check") =>
  capi("MachineHealthCheck", name, { clusterName: "demo", selector: {}, ...spec });

export const sourceOf = (objects) => ({
  name: "test.yaml",
  text: objects.map((object) => JSON.stringify(object)).join("\n---\n"),
});

/** Some of an object's methods, replaced. Each replacement gets the original first. */
export const intercepted = (target, replacements) =>
  new Proxy(target, {
    get(_, name) {
      const original = typeof target[name] === "function" ? target[name].bind(target) : target[name];
      return Object.hasOwn(replacements, name) ? (...args) => replacements[name](original, ...args) : original;
    },
  });

/** The same store, whose watches of these kinds say nothing. */
export const deafTo = (store, ...kinds) =>
  intercepted(store, {
    async *watch(watch, type, options) {
      if (kinds.includes(type.kind)) await once(options.signal, "abort");
      else yield* watch(type, options);
    },
  });

/** The simulated provider with its machine driver changed: the place to put a cloud's faults. */
export const simulatedWith = (change, rest = {}) => ({
  ...simulatedProvider,
  machine: {
    ...simulatedProvider.machine,
    connect: async (context) => change(await simulatedProvider.machine.connect(context), context),
  },
  ...rest,
});

/** The simulated provider with some methods of its workload stores replaced, as by `intercepted`. */
export function simulatedWithWorkload(replacements) {
  const openWorkload = async (...args) =>
    intercepted(await simulatedProvider.cluster.openWorkload(...args), replacements);
  return { ...simulatedProvider, cluster: { ...simulatedProvider.cluster, openWorkload } };
}

export const namesOf = (objects) => objects.map(({ metadata }) => metadata.name).sort();

/** A store with the simulated provider. `manage` starts a manager on it; all ends with the test. */
export async function newFleet({
  clock = fastClock(10),
  providers = [simulatedProvider],
  store: given = undefined,
} = {}) {
  const stateDirectory = scratchFolder();
  const store = given ?? (await core.openEmbeddedStore(undefined, { now: clock.now }));
  const registry = new core.Registry(providers);
  const directory = join(stateDirectory, "simulated-cloud");
  const cloud = await openSimulatedCloud(directory);
  const closers = [() => cloud.close(), () => given ?? store.close()];
  onTestFinished(async () => {
    for (const close of closers.toReversed()) await close();
  });

  const errors: string[] = [];
  const log = { debug() {}, info() {}, warn() {}, error: (_, message) => errors.push(message) };
  const options = { store, registry, clock, stateDirectory, log };
  const ref = (name) => ({ namespace: "default", name });
  const list = async (type) => (await core.listAll(store, type)).items;
  const prepare = (objects) => core.prepareManifests([sourceOf(objects)], options);
  let manager;
  let nodes;

  const fleet = {
    ...options,
    cloud,
    errors,
    list,
    get: (type, name) => store.get(type, ref(name)),
    patch: (type, name, patch) => store.patch(type, ref(name), patch),
    delete: (type, name) => store.delete(type, ref(name)),
    annotate: (type, name, annotations) => store.patch(type, ref(name), { metadata: { annotations } }),
    condition: async (type, name, condition) => core.conditionOf(await store.get(type, ref(name)), condition),
    machines: () => list(core.Machine),
    instances: async () => (await core.listAll(cloud, SimulatedInstance)).items,
    plan: async (...objects) => core.planManifests(await prepare(objects), options),

    /** The store of the cluster's Nodes. */
    async nodes() {
      if (!nodes) {
        const { metadata } = await store.get(SimulatedCluster, ref("demo"));
        nodes = await openSimulatedNodes(directory, metadata.annotations[core.Annotation.identity]);
        closers.splice(1, 0, () => nodes.close());
      }
      return nodes;
    },

    async apply(...objects) {
      const results = [];
      for await (const { result } of core.applyManifests(store, await prepare(objects))) results.push(result);
      return results;
    },

    manage(overrides = {}) {
      const started = (manager = core.startManager({ ...options, graceMs: 0, ...overrides }));
      closers.push(() => started.stop());
      return started;
    },

    stop: () => manager.stop(),

    /** Returns the Machines once the cluster is as declared. */
    async settled(stage = "ready") {
      manager ??= fleet.manage();
      const { result, pending } = await core.converge({
        ...options,
        clock: core.systemClock,
        clusters: [ref("demo")],
        until: { stage },
        timeoutMs: 60_000,
      });
      if (result !== "reached") throw new Error(`still waiting for:\n${[...pending, ...errors].join("\n")}`);
      return fleet.machines();
    },

    /** Returns once the manager has nothing left to do about what has happened so far. */
    async quiet() {
      const head = async () => (await store.list(core.Namespace)).resourceVersion;
      for (let before; before !== (await head());) {
        before = await head();
        await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
        await expect.poll(() => manager.idle, { interval: 5 }).toBe(true);
      }
    },
  };
  return fleet;
}

/** A cluster that is up, with these objects in it. */
export async function runningFleet(objects, options = {}) {
  const fleet = await newFleet(options);
  await fleet.apply(...cluster(), ...objects);
  await fleet.settled();
  return fleet;
}
