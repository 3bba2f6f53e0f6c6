import * as core from "@ironherd/core";
import { MachineDeployment, MachineHealthCheck, Node, NodePool, Secret } from "@ironherd/core";
import { SimulatedMachineTemplate, simulatedProvider } from "@ironherd/core/testing";
import { needs, validateIgnition } from "@ironherd/tools";
import { expect, test } from "vitest";
import { namesOf, simulatedWith } from "../support/fleet.ts";
import {
  hostedCluster,
  hostedFleet,
  hostedSecrets,
  inline,
  nodePool,
  PULL_SECRET,
  runningHosted,
  secret,
  SSH_KEY,
  TARGET,
} from "../support/hosted.ts";

const userData = async (fleet) =>
  (await fleet.listTarget(Secret)).filter(({ metadata }) => metadata.name.includes("user-data"));
const ignitionOf = async (fleet) =>
  JSON.parse(
    await fleet.text((await fleet.inTarget(MachineDeployment, "workers")).spec.template.spec.bootstrap.dataSecretName),
  );
const withCpus = (cpus, more = {}) => nodePool({ platform: { type: "Simulated", simulated: { cpus } }, ...more });
const ownIgnition = (hostname) =>
  secret("own", {
    value: JSON.stringify({
      ignition: { version: "3.3.0" },
      storage: { files: [{ path: "/etc/hostname", contents: { source: `data:,${hostname}` } }] },
    }),
  });

test("a change of machine settings rolls the pool as plan foretold, and leaves only the new parts", async () => {
  const fleet = await runningHosted();
  const before = namesOf(await fleet.machines());
  expect((await fleet.plan(withCpus(4))).pools).toMatchObject([
    {
      kind: "NodePool",
      namespace: "default",
      name: "workers",
      changes: [
        { action: "replace", machines: before, causes: [{ field: "spec.platform.simulated.cpus", from: 2, to: 4 }] },
      ],
    },
  ]);
  await fleet.apply(withCpus(4));
  const after = namesOf(await fleet.settled());
  expect([after.length, after.filter((name) => before.includes(name))]).toEqual([2, []]);
  await expect
    .poll(async () => (await fleet.listTarget(SimulatedMachineTemplate)).map(({ spec }) => spec.template.spec.cpus))
    .toEqual([4]);
  await expect
    .poll(() => fleet.get(NodePool, "workers"))
    .toMatchObject({ status: { replicas: 2, availableReplicas: 2 } });
});

test("nothing else rolls it: size, labels, taints, timeouts, repair, keys, token and cloud config change in place", async () => {
  const fleet = await runningHosted();
  const before = namesOf(await fleet.machines());
  const edits = [
    hostedCluster({ cloudConfig: { name: "conf", key: "config" } }),
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "conf" }, data: { config: "[Global]\n" } },
    nodePool({
      replicas: 3,
      nodeLabels: { team: "blue", "example.com/gpu": "" },
      taints: [{ key: "dedicated", value: "blue", effect: "NoSchedule" }],
      nodeDrainTimeout: "90s",
      management: { autoRepair: true, replace: { rollingUpdate: { maxSurge: 2 } } },
    }),
    secret("cloud", { key: "second" }),
    secret("token", { token: "second-token" }),
    secret("ssh", { "id_rsa.pub": "ssh-ed25519 AAAAnew\r\n# old\r\nssh-rsa AAAAother\r\n" }),
  ];
  expect((await fleet.plan(...edits)).totals).toEqual({ create: 1, replace: 0, update: 2, delete: 0 });
  await fleet.apply(...edits);
  const machines = await fleet.settled();
  expect(namesOf(machines)).toEqual(expect.arrayContaining(before));
  await expect
    .poll(() => ignitionOf(fleet))
    .toMatchObject({
      ignition: {
        config: {
          merge: [{ httpHeaders: [{ value: `Bearer ${btoa("second-token")}` }, { value: "default/workers" }] }],
        },
      },
      passwd: { users: [{ name: "core", sshAuthorizedKeys: ["ssh-ed25519 AAAAnew", "ssh-rsa AAAAother"] }] },
      storage: { files: [{}, { path: "/etc/kubernetes/cloud.conf" }] },
    });
  const nodes = await fleet.workload();
  const marks = async () =>
    (await nodes.list(Node)).items.map(({ metadata, spec }) => [
      metadata.labels?.team,
      spec.taints?.map(({ key }) => key),
    ]);
  await expect.poll(marks).toEqual(Array(3).fill(["blue", ["dedicated"]]));
  expect((await fleet.machines()).map(({ spec }) => spec.deletion)).toEqual(
    Array(3).fill({ nodeDrainTimeoutSeconds: 90 }),
  );
  await expect
    .poll(async () => (await fleet.inTarget(MachineHealthCheck, "workers"))?.status?.expectedMachines)
    .toBe(3);

  await fleet.apply(nodePool({ replicas: 3 }));
  await expect.poll(marks).toEqual(Array(3).fill([undefined, undefined]));
  await expect.poll(() => fleet.listTarget(MachineHealthCheck)).toEqual([]);
  expect(namesOf(await fleet.machines())).toEqual(namesOf(machines));
});

test("a machine that is still to boot keeps its data when the pool's configuration changes", async () => {
  let soldOut = true;
  const provider = simulatedWith((driver) =>
    soldOut ? { ...driver, resolve: () => Promise.reject(new Error("sold out")) } : driver,
  );
  const fleet = await hostedFleet({ providers: [provider] });
  const pool = nodePool({
    replicas: 1,
    bootstrap: { ignition: { name: "own" } },
    management: { replace: { strategy: "OnDelete" } },
  });
  await fleet.apply(...hostedSecrets(), hostedCluster(), pool, ownIgnition("old"));
  fleet.manage();
  await expect.poll(fleet.machines).toHaveLength(1);
  const [{ metadata, spec }] = await fleet.machines();

  await fleet.apply(ownIgnition("new"));
  await expect.poll(() => userData(fleet)).toHaveLength(2);
  await fleet.quiet();
  expect(await fleet.text(spec.bootstrap.dataSecretName)).toContain("data:,old");

  soldOut = false;
  await fleet.store.delete(core.Machine, metadata);
  await expect
    .poll(async () => (await userData(fleet)).map((one) => core.secretBytes(one, "value").includes("data:,new")))
    .toEqual([true]);
});

test("editing only the pool's own Ignition is planned as a roll, and reformatting it is not", async () => {
  const fleet = await runningHosted([
    hostedCluster(),
    nodePool({ bootstrap: { ignition: { name: "own" } } }),
    ownIgnition("old"),
  ]);
  expect((await fleet.plan(ownIgnition("new"))).totals.replace).toBe(2);
  const pretty = `\uFEFF${JSON.stringify(JSON.parse(ownIgnition("old").stringData.value), undefined, 2)}\r\n`;
  expect((await fleet.plan(secret("own", { value: pretty }))).totals.replace).toBe(0);
  expect((await fleet.plan(secret("own", { value: "#cloud-config" }))).notes).toEqual([
    'NodePool default/workers will not change. The key "value" of the Secret own must be JSON with an ignition.version of 3: it is not a JSON object',
  ]);
});

test("names are fixed for ever, and a provider that computes another spec after an upgrade rolls nothing", async () => {
  const fleet = await hostedFleet();
  await fleet.apply(...hostedSecrets(), hostedCluster(), nodePool());
  const old = fleet.manage();
  const before = namesOf(await fleet.settled());
  expect((await fleet.inTarget(MachineDeployment, "workers")).spec.template.spec).toMatchObject({
    infrastructureRef: { name: "workers-381e8545f5" },
    bootstrap: { dataSecretName: "workers-user-data-d16fb7a92b" },
  });
  await old.stop();

  const platform = { ...simulatedProvider.platform, machine: (spec) => ({ spec: { ...spec, memoryGiB: 64 } }) };
  fleet.manage({ registry: new core.Registry([{ ...simulatedProvider, platform }]) });
  await fleet.apply(nodePool({ replicas: 3 }));
  expect(namesOf(await fleet.settled())).toEqual(expect.arrayContaining(before));
  expect(await fleet.listTarget(SimulatedMachineTemplate)).toHaveLength(1);
});

test("autoScaling leaves the size to the autoscaler, within its bounds", async () => {
  const fleet = await runningHosted();
  const scaling = (min, max) =>
    nodePool({ replicas: undefined, autoScaling: { min, max }, nodeLabels: { team: "blue" } });
  await fleet.apply(scaling(1, 5));
  expect(await fleet.settled()).toHaveLength(2);
  expect((await fleet.inTarget(MachineDeployment, "workers")).metadata.annotations).toMatchObject({
    [core.Annotation.minSize]: "1",
    [core.Annotation.maxSize]: "5",
    "capacity.cluster-autoscaler.kubernetes.io/labels": "team=blue",
  });
  await fleet.store.patch(MachineDeployment, { namespace: TARGET, name: "workers" }, { spec: { replicas: 4 } });
  expect(await fleet.settled()).toHaveLength(4);
  await fleet.apply(scaling(0, 3));
  expect(await fleet.settled()).toHaveLength(3);

  await fleet.apply(nodePool({ replicas: 1 }));
  expect(await fleet.settled()).toHaveLength(1);
  expect((await fleet.inTarget(MachineDeployment, "workers")).metadata.annotations).not.toHaveProperty([
    core.Annotation.minSize,
  ]);
});

test("pausedUntil holds every change back, and ends by itself", async () => {
  const fleet = await runningHosted();
  await fleet.apply(nodePool({ replicas: 3, pausedUntil: "true" }));
  await expect
    .poll(async () => (await fleet.condition(NodePool, "workers", "ReconciliationActive"))?.status)
    .toBe("False");
  await fleet.quiet();
  expect(await fleet.machines()).toHaveLength(2);

  await fleet.apply(nodePool({ replicas: 3, pausedUntil: new Date(fleet.clock.now() + 5_000).toISOString() }));
  await expect.poll(fleet.machines).toHaveLength(3);
});

test("version is optional, comes from the cluster, and a pool's own only overrides", async () => {
  const fleet = await runningHosted([
    hostedCluster(),
    nodePool({ replicas: 1 }),
    nodePool({ replicas: 1, version: "v1.33.0" }, "old"),
  ]);
  const versions = async () => (await fleet.settled()).map(({ spec }) => spec.version);
  expect(await versions()).toEqual(["v1.33.0", undefined]);
  expect((await fleet.plan(hostedCluster({ version: "v1.34.0" }))).pools.map(({ name }) => name)).toEqual(["workers"]);
  await fleet.apply(hostedCluster({ version: "v1.34.0" }));
  await expect.poll(versions).toEqual(["v1.33.0", "v1.34.0"]);
});

test("deleting one pool takes its machines, Nodes and parts, and nothing of another", async () => {
  const fleet = await runningHosted([
    hostedCluster(),
    nodePool({ management: { autoRepair: true } }),
    nodePool({ replicas: 1 }, "other"),
  ]);
  await fleet.delete(NodePool, "workers");
  await expect.poll(async () => namesOf(await fleet.list(NodePool))).toEqual(["other"]);
  const left = [
    await fleet.instances(),
    (await (await fleet.workload()).list(Node)).items,
    await userData(fleet),
    await fleet.listTarget(SimulatedMachineTemplate),
  ];
  expect(left.map(({ length }) => length)).toEqual([1, 1, 1, 1]);
  expect(await fleet.listTarget(MachineHealthCheck)).toEqual([]);
});

needs("validators")("Ignition", () => {
  test.each([undefined, { ignition: { name: "own" } }])(
    "passes ignition-validate, with bootstrap %j",
    async (bootstrap) => {
      const ignitionEndpoint = { ...hostedCluster().spec.ignitionEndpoint, ca: { name: "ca" } };
      const fleet = await runningHosted([
        hostedCluster({ ignitionEndpoint, cloudConfig: {} }),
        nodePool({ replicas: 0, bootstrap }),
        secret("ca", { "ca.crt": "the authority" }),
        ownIgnition("own"),
      ]);
      const config = await ignitionOf(fleet);
      expect(await validateIgnition(JSON.stringify(config))).toBe("");
      expect(config.passwd.users).toEqual([{ name: "core", sshAuthorizedKeys: [SSH_KEY] }]);
      expect(inline(config.storage.files.at(-1).contents.source)).toBe(PULL_SECRET);
      expect(config.systemd.units[0].dropins[0].contents).toContain("--cloud-provider=external");
      expect(config.ignition.security?.tls.certificateAuthorities.map(({ source }) => inline(source))).toEqual(
        bootstrap ? undefined : ["the authority"],
      );
    },
  );
});
