import * as core from "@ironherd/core";
import {
  Cluster,
  ExternalInfraCluster,
  HostedCluster,
  Machine,
  Namespace,
  Node,
  NodePool,
  Secret,
} from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { expect, onTestFinished, test } from "vitest";
import { cluster, deafTo, intercepted, namesOf, pool, scratchFolder, simulatedWith } from "../support/fleet.ts";
import {
  hostedCluster,
  hostedFleet,
  hostedSecrets,
  nodePool,
  runningHosted,
  secret,
  TARGET,
} from "../support/hosted.ts";

const problem = async (fleet) => (await fleet.condition(HostedCluster, "demo", "ValidConfiguration"))?.message;

test("its Secrets are copied and kept in step, and what is missing is reported by its own name and key", async () => {
  const platform = { ...simulatedProvider.platform, credentialKeys: ["key"] };
  const fleet = await hostedFleet({ providers: [{ ...simulatedProvider, platform }] });
  await fleet.apply(hostedCluster(), secret("cloud", { other: "x" }), secret("pull", { "config.json": "{}" }));
  fleet.manage();
  await expect
    .poll(() => problem(fleet))
    .toBe(
      'The Secret cloud has no key "key". The Secret pull has no key ".dockerconfigjson". The Secret ssh does not exist',
    );

  await fleet.apply(...hostedSecrets());
  await expect.poll(() => problem(fleet)).toBe("");
  expect(namesOf(await fleet.listTarget(Secret))).toEqual(["demo-credentials", "demo-pull-secret", "demo-ssh-key"]);
  await fleet.apply(secret("cloud", { key: "second" }));
  await expect.poll(() => fleet.text("demo-credentials", "key")).toBe("second");

  await fleet.delete(Secret, "cloud");
  await expect.poll(() => problem(fleet)).toBe("The Secret cloud does not exist");
  expect(await fleet.text("demo-credentials", "key")).toBe("second");
  const events = await fleet.list({ group: "", version: "v1", kind: "Event", plural: "events", namespaced: true });
  expect(events.find(({ reason }) => reason === "InvalidConfiguration").source.component).toBe(
    "ironherd-hostedcluster",
  );
});

test("a kubeconfig that would run a command is refused, and never copied", async () => {
  const fleet = await hostedFleet();
  const kubeconfig = JSON.stringify({
    clusters: [{ name: "c", cluster: { server: "https://127.0.0.1:1" } }],
    users: [{ name: "u", user: { exec: { command: "true" } } }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
  });
  await fleet.apply(
    ...hostedSecrets(),
    secret("admin", { kubeconfig }),
    hostedCluster({ kubeconfig: { name: "admin" } }),
  );
  fleet.manage();
  await expect.poll(() => problem(fleet)).toContain('The Secret admin cannot be used: it uses "exec"');
  expect(await fleet.text("demo-kubeconfig")).toBeUndefined();
});

test("a name cannot reach into someone else's namespace, until its owner consents", async () => {
  const fleet = await hostedFleet();
  await fleet.apply(secret("demo-credentials", { key: "theirs" }, { namespace: TARGET }));
  await fleet.apply(...hostedSecrets(), hostedCluster(), nodePool());
  fleet.manage();
  await expect.poll(() => problem(fleet)).toContain(`The namespace ${TARGET} exists`);
  await fleet.quiet();
  expect(await fleet.list(Cluster)).toEqual([]);
  const tree = core.clusterTree(await core.readSnapshot(fleet, { namespace: "default", name: "demo" }));
  expect(tree).toMatchObject({
    kind: "HostedCluster",
    reason: expect.stringContaining("ironherd.io/hosted-cluster: default/demo"),
  });

  await fleet.store.patch(
    Namespace,
    { name: TARGET },
    { metadata: { annotations: { [core.Annotation.hostedCluster]: "default/demo" } } },
  );
  await expect.poll(() => problem(fleet)).toContain(`Secret ${TARGET}/demo-credentials exists and is someone else's`);
  await fleet.delete(HostedCluster, "demo");
  await expect.poll(() => fleet.list(HostedCluster)).toEqual([]);
  expect(await fleet.text("demo-credentials", "key")).toBe("theirs");
});

test("deleted together with its Secrets, it removes machines first and credentials last", async () => {
  const seen = [];
  const provider = simulatedWith((driver, { objects }) => ({
    ...driver,
    async delete(id) {
      seen.push(Boolean(await objects.fetch(Secret, { namespace: TARGET, name: "demo-credentials" })));
      await driver.delete(id);
    },
  }));
  const fleet = await runningHosted(undefined, { providers: [provider] });
  for (const { metadata } of hostedSecrets()) await fleet.delete(Secret, metadata.name);
  await fleet.delete(HostedCluster, "demo");
  await expect.poll(() => fleet.list(HostedCluster)).toEqual([]);
  expect(seen).toEqual([true, true]);
  expect(await fleet.instances()).toEqual([]);
  for (const type of [...fleet.registry.kinds, Secret]) await expect.poll(() => fleet.list(type)).toEqual([]);
});

test("an ExternalInfraCluster carries a plain pool: no network is made, Nodes go with their Machines", async () => {
  const shown = new Set();
  const provider = simulatedWith((driver, { infraCluster }) => {
    shown.add(`${infraCluster?.kind} ${infraCluster && core.isExternallyManaged(infraCluster)}`);
    return driver;
  });
  const fleet = await hostedFleet({ providers: [provider] });
  const at = (object) => ({ ...object, metadata: { ...object.metadata, namespace: TARGET } });
  const [declared, , ...rest] = cluster({
    infrastructureRef: { apiGroup: "ironherd.io", kind: "ExternalInfraCluster", name: "demo" },
  });
  const { platform, controlPlaneEndpoint } = hostedCluster().spec;
  const spec = { platform, controlPlaneEndpoint, credentials: { name: "cloud" }, failureDomains: [{ name: "a" }] };
  const infra = { ...hostedCluster(), kind: "ExternalInfraCluster", spec };
  await fleet.apply(...[declared, infra, secret("cloud", { key: "x" }), ...rest, pool(2)].map(at));
  fleet.manage();
  await expect.poll(async () => (await fleet.machines()).filter((one) => core.isTrue(one, "Ready"))).toHaveLength(2);
  expect((await fleet.inTarget(Cluster, "demo")).spec.controlPlaneEndpoint).toEqual(controlPlaneEndpoint);

  const nodes = await fleet.workload();
  for (const type of [Secret, ExternalInfraCluster])
    await fleet.store.delete(type, { namespace: TARGET, name: type === Secret ? "cloud" : "demo" });
  await fleet.quiet();
  expect(await fleet.text("cloud", "key")).toBe("x");
  await fleet.store.delete(core.MachineDeployment, { namespace: TARGET, name: "pool" });
  await expect.poll(() => fleet.list(ExternalInfraCluster)).toEqual([]);
  expect([await fleet.instances(), (await nodes.list(Node)).items]).toEqual([[], []]);
  await expect.poll(() => fleet.text("cloud", "key")).toBeUndefined();
  expect([...shown]).toEqual(["SimulatedCluster true"]);
  expect((await fleet.cloud.catalog()).types.map(({ kind }) => kind)).not.toContain("Network");
});

async function movable() {
  const directory = scratchFolder();
  const settings = { platform: { type: "Simulated", simulated: { directory } } };
  const source = await runningHosted([hostedCluster(settings), nodePool()]);
  const target = await hostedFleet();
  const options = { source: source.store, target: target.store, registry: source.registry, namespace: "default" };
  const ids = async (fleet) => (await fleet.machines()).map(({ spec }) => spec.providerID).sort();
  return { source, target, options, ids, before: await ids(source), settings };
}

test("it moves with its target namespace, and GitOps at the source cannot bring it back", async () => {
  const { source, target, options, ids, before, settings } = await movable();
  await expect(core.move({ ...options, namespace: TARGET })).rejects.toThrow("move that, with --namespace default");
  target.manage();
  expect((await core.move(options)).clusters).toEqual(["demo"]);
  await target.settled();
  expect(await ids(target)).toEqual(before);
  for (const type of [...source.registry.kinds, Secret]) expect(await source.list(type)).toEqual([]);

  await expect(source.apply(hostedCluster(settings))).rejects.toThrow("has moved to");
  await source.store.create(HostedCluster, {
    ...hostedCluster(settings),
    metadata: { namespace: "default", name: "demo" },
  });
  await expect
    .poll(async () => (await source.condition(HostedCluster, "demo", "Paused"))?.message)
    .toContain("has moved to");
  expect(await source.list(Cluster)).toEqual([]);

  await target.apply(nodePool({ replicas: 3 }));
  expect(await target.settled()).toHaveLength(3);
});

test("it moves with a Cluster that has lost both its annotations and its status", async () => {
  const { source, target, options, ids, before } = await movable();
  await source.quiet();
  await source.stop();
  const [{ metadata }] = await source.listTarget(Cluster);
  await source.store.patch(Cluster, metadata, { metadata: { annotations: null } });
  await source.store.patch(Cluster, metadata, { status: null }, { subresource: "status" });
  await core.move(options);
  expect([await source.list(Cluster), await source.machines(), await ids(target)]).toEqual([[], [], before]);
});

test("a source whose watches lag behind the move does not make the Cluster again", async () => {
  const { source, options } = await movable();
  await source.stop();
  source.manage({ store: deafTo(source.store, "HostedCluster", "ConfigMap") });
  await source.quiet();
  await core.move(options);
  await source.quiet();
  expect(await source.list(Cluster)).toEqual([]);
});

test("a pool that is deleted before the target's watch has brought its Cluster takes its machines with it", async () => {
  const { target, options } = await movable();
  target.manage({ store: deafTo(target.store, "Cluster") });
  await target.quiet();
  await core.move(options);
  await target.delete(NodePool, "workers");
  await expect.poll(() => target.list(NodePool)).toEqual([]);
  expect(await target.machines()).toEqual([]);
});

test.for(["Cluster", "ExternalInfraCluster", "Secret"])(
  "one whose manager died before making its first %s moves whole",
  async (kind) => {
    const [source, target] = [await hostedFleet(), await hostedFleet()];
    await source.apply(...hostedSecrets(), hostedCluster());
    const create = (write, type, ...rest) =>
      type.kind === kind ? Promise.reject(new Error("killed")) : write(type, ...rest);
    const manager = source.manage({ store: intercepted(source.store, { create }) });
    await expect.poll(() => source.errors).toContain("killed");
    await manager.stop();
    await core.move({ source: source.store, target: target.store, registry: source.registry, namespace: "default" });
    for (const type of [...source.registry.kinds, Secret]) expect(await source.list(type)).toEqual([]);
  },
);

test("a move that is cut off at any write is finished by running it again", async () => {
  const { source, target, options, ids, before } = await movable();
  target.manage();
  let attempts = 0;
  for (let finished = false; !finished; attempts++) {
    // Each run gets a little further than the writes that it has to repeat.
    let writes = 0;
    const cut = (write, ...args) => (writes++ >= 4 + attempts ? Promise.reject(new Error("cut")) : write(...args));
    const cutting = (store) => intercepted(store, { create: cut, patch: cut, delete: cut });
    finished = await core
      .move({ ...options, source: cutting(source.store), target: cutting(target.store) })
      .then(Boolean, (error) => {
        if (!error.message.includes("cut")) throw error;
        return false;
      });
    expect((await source.machines()).length + (await target.machines()).length).toBeLessThanOrEqual(4);
  }
  expect(attempts).toBeGreaterThan(5);
  await target.settled();
  expect([await ids(target), await ids(source), await source.list(Cluster)]).toEqual([before, [], []]);
});

test("a backup restores it, paused until it is activated", async () => {
  const { source, target, options, ids, before } = await movable();
  const directory = `${scratchFolder()}/backup`;
  await core.backUp({ ...options, directory });
  await source.settled();
  const manager = target.manage();
  onTestFinished(() => manager.stop());
  await core.restore({ ...options, directory });
  await expect.poll(async () => (await target.condition(NodePool, "workers", "Paused"))?.status).toBe("True");
  await core.restore({ ...options, directory, activate: true });
  await target.settled();
  expect(await ids(target)).toEqual(before);
  expect(await target.list(Machine)).toHaveLength(2);
});

test.each([
  [
    hostedCluster({ platform: { type: "Azure" } }),
    "spec.platform.type is not a platform that a loaded provider has; there are: Simulated",
  ],
  [hostedCluster({}, { name: "a.b" }), 'gives the target namespace "default-a.b"'],
  [hostedCluster({ cloudConfig: { name: "x" } }), "spec.cloudConfig needs both name and key"],
  [nodePool({ autoScaling: { min: 1, max: 2 } }), "spec.replicas cannot be set together with autoScaling"],
  [
    nodePool({ platform: { type: "Simulated", simulated: { cpu: 1 } } }),
    "spec.platform.simulated.cpu is not a known field; did you mean cpus?",
  ],
  [nodePool({ management: { upgradeType: "InPlace" } }), "spec.management.upgradeType is not implemented"],
  [nodePool({ pausedUntil: "soon" }), 'spec.pausedUntil must be "true", "false" or a time'],
  [nodePool({ clusterName: "other" }), "names HostedCluster default/other, which is in neither"],
])("refused by name: %#", async (object, message) => {
  const fleet = await hostedFleet();
  await expect(fleet.apply(...(object.kind === "NodePool" ? [hostedCluster()] : []), object)).rejects.toThrow(message);
});
