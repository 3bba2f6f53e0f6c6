// The generic controllers, with faults put into the simulated provider.

import {
  Annotation,
  Cluster,
  Machine,
  MachineDeployment,
  Node,
  ProviderError,
  Secret,
  StoreError,
} from "@ironherd/core";
import {
  SimulatedCluster,
  SimulatedInstance,
  SimulatedMachine,
  SimulatedMachineTemplate,
  SimulatedNetwork,
} from "@ironherd/core/testing";
import { expect, test } from "vitest";
import {
  cluster,
  fastClock,
  handWritten,
  intercepted,
  namesOf,
  newFleet,
  pool,
  runningFleet,
  simulated,
  simulatedWith,
} from "../support/fleet.ts";

/** A cloud with no idempotency key, whose searches and creates the test can spoil. */
function carelessCloud() {
  const cloud = { instances: [], hidden: false, afterCreate: () => {}, creates: 0, cleanUps: 0, account: "one" };
  const provider = simulatedWith((driver, { identity }) => ({
    ...driver,
    account: cloud.account,
    idempotent: false,
    steady: true,
    settleMs: 20_000,
    pollMs: 500,
    observe: async () => (cloud.hidden ? [] : cloud.instances.filter((instance) => instance.identity === identity)),
    async create() {
      cloud.instances.push({ providerID: `careless:///${++cloud.creates}`, state: "running", identity });
      cloud.afterCreate();
      return cloud.instances.at(-1);
    },
    delete: async (id) => void (cloud.instances = cloud.instances.filter(({ providerID }) => providerID !== id)),
    cleanUp: async () => void cloud.cleanUps++,
  }));
  return { cloud, provider };
}

async function oneMachine(provider, options = {}) {
  const fleet = await newFleet({ providers: [provider], ...options });
  await fleet.apply(...cluster(), ...handWritten("one"));
  const reason = async () => (await fleet.condition(SimulatedMachine, "one", "Ready"))?.reason;
  return { ...fleet, reason };
}

const throwing = (error) => () => {
  throw error;
};

test("without an idempotency key, a lost reply is not repeated while a search may be stale", async () => {
  const { cloud, provider } = carelessCloud();
  Object.assign(cloud, { hidden: true, afterCreate: throwing(new Error("socket hang up")) });
  const fleet = await oneMachine(
    simulatedWith(async (_, context) => ({ ...(await provider.machine.connect(context)), settleMs: 1e9 })),
  );
  const first = fleet.manage();
  await expect.poll(fleet.reason).toBe("CreateInDoubt");
  await first.stop();

  fleet.manage();
  await fleet.quiet();
  cloud.hidden = false;
  const [machine] = await fleet.settled("provisioned");
  expect([machine.spec.providerID, cloud.creates]).toEqual(["careless:///1", 1]);
});

test("duplicates become one before the provider ID is published", async () => {
  const { cloud, provider } = carelessCloud();
  cloud.afterCreate = () => {
    cloud.instances.unshift({ ...cloud.instances[0], providerID: "careless:///0", state: "failed" });
    throw new Error("gateway timeout");
  };
  const fleet = await oneMachine(provider);
  const [machine] = await fleet.settled("provisioned");
  expect(cloud.instances.map(({ providerID }) => providerID)).toEqual([machine.spec.providerID]);
  expect(machine.spec.providerID).toBe("careless:///1");
});

test("a machine that is deleted while its create is in doubt waits, and takes the instance with it", async () => {
  const { cloud, provider } = carelessCloud();
  Object.assign(cloud, { hidden: true, afterCreate: throwing(new Error("socket hang up")) });
  const fleet = await oneMachine(
    simulatedWith(async (_, context) => ({ ...(await provider.machine.connect(context)), settleMs: 1e9 })),
  );
  fleet.manage();
  await expect.poll(() => cloud.creates).toBe(1);
  await fleet.delete(Machine, "one");
  await expect
    .poll(async () => (await fleet.condition(Machine, "one", "Deleting"))?.message)
    .toContain("until a search can prove");
  cloud.hidden = false;
  await expect.poll(fleet.machines).toEqual([]);
  expect([cloud.instances, cloud.cleanUps]).toEqual([[], 1]);
});

test("another account's empty answer is never taken for gone", async () => {
  const { cloud, provider } = carelessCloud();
  const fleet = await oneMachine(provider, { clock: fastClock(100) });
  await fleet.settled("provisioned");
  Object.assign(cloud, { account: "two", hidden: true });
  await fleet.delete(Machine, "one");
  await expect
    .poll(async () => (await fleet.condition(Machine, "one", "Deleting"))?.message)
    .toContain("lives in one, but the credentials lead to two");
  expect(cloud.instances).toHaveLength(1);

  Object.assign(cloud, { account: "one", hidden: false });
  await expect.poll(fleet.machines).toEqual([]);
  expect(cloud.instances).toEqual([]);
});

test("an adopted machine that is first looked for in the wrong account is found once the credentials are right", async () => {
  const { cloud, provider } = carelessCloud();
  Object.assign(cloud, { account: "wrong", hidden: true });
  const instance = { providerID: "careless:///old", state: "running" };
  const adopting = simulatedWith(async (_, context) => ({
    ...(await provider.machine.connect(context)),
    observe: async () => (cloud.hidden ? [] : [instance]),
  }));
  const fleet = await newFleet({ providers: [adopting], clock: fastClock(100) });
  await fleet.apply(
    ...cluster(),
    handWritten("one")[0],
    simulated("SimulatedMachine", "one", { providerID: instance.providerID }),
  );
  fleet.manage();
  await expect.poll(() => fleet.condition(SimulatedMachine, "one", "Ready")).toBeDefined();
  Object.assign(cloud, { account: "right", hidden: false });
  await fleet.settled("provisioned");
  expect(JSON.parse((await fleet.get(SimulatedMachine, "one")).metadata.annotations[Annotation.launch]).account).toBe(
    "right",
  );
  expect(cloud.creates).toBe(0);
});

test.for(["NoCapacity", "InvalidSpec", "Unauthorized", "Throttled"])(
  "a refusal (%s) is explained, and does not hold up a deletion",
  async (reason) => {
    const refuse = throwing(new ProviderError(reason, "the cloud says no"));
    const fleet = await oneMachine(simulatedWith((driver) => ({ ...driver, settleMs: 1e9, create: refuse })));
    fleet.manage();
    await expect
      .poll(() => fleet.condition(Machine, "one", "InfrastructureReady"))
      .toMatchObject({ status: "False", reason, message: "the cloud says no" });
    await fleet.delete(Machine, "one");
    await expect.poll(() => fleet.list(SimulatedMachine)).toEqual([]);
  },
);

test("a retry reuses the recorded inputs while a create is in doubt, and resolves anew after a plain refusal", async () => {
  const failures = [
    new ProviderError("NoCapacity", "full"),
    new Error("timeout"),
    new ProviderError("Throttled", "slow down"),
  ];
  const sent = [];
  let resolved = 0;
  const fleet = await oneMachine(
    simulatedWith((driver) => ({
      ...driver,
      settleMs: 1e9,
      resolve: async (...args) => ({ ...(await driver.resolve(...args)), round: ++resolved }),
      create: async (inputs) => (
        sent.push(inputs.round),
        failures.length > 0 ? Promise.reject(failures.shift()) : driver.create(inputs)
      ),
    })),
    { clock: fastClock(50) },
  );
  await fleet.settled();
  expect(sent).toEqual([1, 2, 2, 2]);
});

test("nothing is created unless the intent has been recorded", async () => {
  const fleet = await oneMachine(simulatedWith((driver) => driver));
  let refusals = 0;
  const patch = (write, type, ref, change, options) =>
    type === SimulatedMachine && change.metadata?.annotations?.[Annotation.launch] && ++refusals
      ? Promise.reject(new StoreError("Unavailable", "disk full"))
      : write(type, ref, change, options);
  fleet.manage({ store: intercepted(fleet.store, { patch }) });
  await expect.poll(() => refusals).toBeGreaterThan(3);
  expect(await fleet.instances()).toEqual([]);
});

test("an instance that vanishes is reported, and never made again", async () => {
  const fleet = await runningFleet([pool(1)], { clock: fastClock(100) });
  const [[machine], [instance]] = [await fleet.machines(), await fleet.instances()];
  await fleet.cloud.delete(SimulatedInstance, instance.metadata);
  await expect
    .poll(() => fleet.condition(Machine, machine.metadata.name, "InfrastructureReady"))
    .toMatchObject({ status: "False", reason: "InstanceLost" });

  await fleet.delete(SimulatedMachine, machine.metadata.name);
  await expect
    .poll(() => fleet.condition(Machine, machine.metadata.name, "InfrastructureReady"))
    .toMatchObject({ reason: "DoesNotExist" });
  expect([await fleet.instances(), await fleet.list(SimulatedMachine)]).toEqual([[], []]);
});

test.for([
  ["with its annotations", (original) => original.metadata.annotations],
  ["without them", () => undefined],
])("a copy of a machine's YAML, %s, takes neither its instance nor its Node with it", async ([, annotationsOf]) => {
  const fleet = await runningFleet(handWritten("one"));
  const original = await fleet.get(SimulatedMachine, "one");
  const { providerID } = original.spec;
  const [machine] = handWritten("copy", {}, { providerID });
  await fleet.apply(
    machine,
    simulated("SimulatedMachine", "copy", { providerID }, { annotations: annotationsOf(original) }),
  );
  await expect
    .poll(() => fleet.condition(Machine, "copy", "InfrastructureReady"))
    .toMatchObject({ reason: "ForeignInstance" });

  await fleet.delete(Machine, "copy");
  await expect.poll(async () => namesOf(await fleet.machines())).toEqual(["one"]);
  expect(await fleet.instances()).toHaveLength(1);
  expect((await (await fleet.nodes()).list(Node)).items).toHaveLength(1);
});

test("a Machine that names another's InfraMachine neither uses nor deletes it", async () => {
  const fleet = await runningFleet(handWritten("one"));
  const [original] = handWritten("one");
  await fleet.apply({ ...original, metadata: { name: "copy" } });
  await expect
    .poll(async () => (await fleet.condition(Machine, "copy", "Ready"))?.message)
    .toBe("SimulatedMachine one belongs to Machine one");
  await fleet.delete(Machine, "copy");
  expect(namesOf(await fleet.settled())).toEqual(["one"]);
  expect(await fleet.instances()).toHaveLength(1);
});

test("a machine whose annotations were lost takes its identity back from its instance", async () => {
  const fleet = await newFleet();
  await fleet.apply(...cluster(), ...handWritten("one"));
  const first = fleet.manage();
  await fleet.settled();
  await first.stop();
  const identity = async () => (await fleet.get(SimulatedMachine, "one")).metadata.annotations?.[Annotation.identity];
  const before = await identity();
  await fleet.patch(SimulatedMachine, "one", { metadata: { annotations: null, finalizers: null } });

  fleet.manage();
  await expect.poll(identity).toBe(before);
  await fleet.delete(Machine, "one");
  await expect.poll(fleet.instances).toEqual([]);
});

test("deletion needs neither the template, the bootstrap Secret nor a valid spec", async () => {
  const fleet = await runningFleet([pool(2)]);
  await fleet.delete(Secret, "bootstrap");
  await fleet.delete(SimulatedMachineTemplate, "small");
  for (const name of namesOf(await fleet.machines()))
    await fleet.patch(SimulatedMachine, name, { spec: { cpus: "many", unheardOf: true } });
  await fleet.delete(MachineDeployment, "pool");
  await expect.poll(() => fleet.list(MachineDeployment)).toEqual([]);
  expect(await fleet.instances()).toEqual([]);
});

test("a field that arrives without `up` is named in a condition and blocks creation", async () => {
  const fleet = await runningFleet([pool(1)]);
  await fleet.patch(SimulatedMachineTemplate, "small", { spec: { template: { spec: { cpsu: 4 } } } });
  await fleet.patch(MachineDeployment, "pool", { spec: { replicas: 2 } });
  await expect
    .poll(async () => (await fleet.condition(MachineDeployment, "pool", "ScalingUp")).message)
    .toContain("SimulatedMachineTemplate small: spec.template.spec.cpsu is not a known field");
  expect(await fleet.machines()).toHaveLength(1);
  await fleet.patch(SimulatedMachineTemplate, "small", { spec: { template: { spec: { cpsu: null } } } });
  expect(await fleet.settled()).toHaveLength(2);
});

test("a missing bootstrap Secret is a wait with a reason", async () => {
  const fleet = await newFleet();
  const [secret, ...rest] = cluster().toReversed();
  await fleet.apply(...rest, ...handWritten("one"));
  fleet.manage();
  await expect
    .poll(async () => (await fleet.condition(Machine, "one", "Ready"))?.message)
    .toBe("The Secret bootstrap does not exist");
  await fleet.apply(secret);
  expect(await fleet.settled()).toHaveLength(1);
});

test("managed-by infrastructure is left alone, and is ready when its owner says so", async () => {
  const fleet = await newFleet();
  const [core, , ...rest] = cluster();
  await fleet.apply(
    core,
    simulated("SimulatedCluster", "demo", {}, { annotations: { [Annotation.managedBy]: "" } }),
    ...rest,
    pool(1),
  );
  fleet.manage();
  await expect
    .poll(async () => (await fleet.condition(Cluster, "demo", "InfrastructureReady"))?.message)
    .toContain("is managed by someone else");
  await fleet.quiet();
  expect(await fleet.instances()).toEqual([]);

  await fleet.annotate(SimulatedCluster, "demo", { [Annotation.ready]: "true" });
  await fleet.settled();
  const { metadata, status } = await fleet.get(SimulatedCluster, "demo");
  expect([metadata.finalizers, status, (await fleet.cloud.list(SimulatedNetwork)).items]).toEqual([
    undefined,
    undefined,
    [],
  ]);
});

test("a template's status says what its machines would offer, also in an empty pool", async () => {
  const fleet = await runningFleet([pool(0)]);
  const status = async () => (await fleet.get(SimulatedMachineTemplate, "small")).status;
  await expect
    .poll(status)
    .toEqual({ capacity: { cpu: "2", memory: "4Gi" }, nodeInfo: { architecture: "amd64", operatingSystem: "linux" } });
  await fleet.patch(SimulatedMachineTemplate, "small", { spec: { template: { spec: { cpus: 8 } } } });
  await expect.poll(status).toMatchObject({ capacity: { cpu: "8" } });
});

test("stopping aborts a call that outlasts the grace period, and the next manager finishes the job", async () => {
  let hanging;
  const hang = (signal) =>
    new Promise((_, reject) => (hanging = signal).addEventListener("abort", () => reject(signal.reason)));
  const fleet = await oneMachine(
    simulatedWith((driver, { signal }) =>
      hanging ? driver : { ...driver, create: () => driver.create().then(() => hang(signal)) },
    ),
  );
  const first = fleet.manage({ graceMs: 1_000 });
  await expect.poll(() => hanging).toBeDefined();
  await first.stop();
  expect(hanging.aborted).toBe(true);
  fleet.manage();
  await fleet.settled();
  expect(await fleet.instances()).toHaveLength(1);
});
