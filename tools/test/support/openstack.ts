import * as core from "@ironherd/core";
import openstack, { OpenStackCluster, OpenStackMachine } from "@ironherd/provider-openstack";
import { startFakeOpenStack } from "@ironherd/tools";
import { expect, onTestFinished } from "vitest";
import { fastClock, INFRA, newFleet } from "../../../packages/core/test/support/fleet.ts";

export const USER_DATA = "#cloud-config\njoin-token: a-secret-of-the-cluster";

export const infra = (kind, name, spec, version = "v1beta2") => ({
  apiVersion: `${INFRA}/${version}`,
  kind,
  metadata: { name },
  spec,
});
const capi = (kind, name, spec, labels = {}) => ({
  apiVersion: "cluster.x-k8s.io/v1beta2",
  kind,
  metadata: { name, labels },
  spec,
});
const refTo = (kind, name) => ({ apiGroup: INFRA, kind, name });

export const secret = (name, stringData) => ({ apiVersion: "v1", kind: "Secret", metadata: { name }, stringData });
export const credentials = (cloudsYaml, more = {}) => secret("credentials", { "clouds.yaml": cloudsYaml, ...more });
export const named = (name) => ({ filter: { name } });
export const SMALL = { flavor: named("m1.small"), image: named("lab-image") };
export const BALANCED = { apiServer: { managedLoadBalancer: { enabled: true } } };

/** The cluster "demo", which builds its own network unless the spec says otherwise. */
export const cluster = (spec = {}) => [
  capi("Cluster", "demo", { infrastructureRef: refTo("OpenStackCluster", "demo") }),
  infra("OpenStackCluster", "demo", {
    identityRef: { name: "credentials", cloudName: "lab" },
    managedSubnets: [{ cidr: "10.6.0.0/24" }],
    managedSecurityGroups: {},
    ...spec,
  }),
  secret("bootstrap", { value: USER_DATA }),
];

const machineSpec = (kind, name) => ({
  clusterName: "demo",
  bootstrap: { dataSecretName: "bootstrap" },
  infrastructureRef: refTo(kind, name),
});

/** One whose name begins with "cp" is of the control plane. */
export const machine = (name, spec = {}) => [
  capi(
    "Machine",
    name,
    machineSpec("OpenStackMachine", name),
    name.startsWith("cp") ? { [core.Label.controlPlane]: "" } : {},
  ),
  infra("OpenStackMachine", name, { ...SMALL, ...spec }),
];

export const pool = (replicas, spec = {}) => [
  infra("OpenStackMachineTemplate", "pool", { template: { spec: { ...SMALL, ...spec } } }),
  capi("MachineDeployment", "pool", {
    clusterName: "demo",
    replicas,
    template: { spec: machineSpec("OpenStackMachineTemplate", "pool") },
  }),
];

/** The engine in this process, on the embedded store. */
export async function openStackFleet({ clock, env, timeout, provider = openstack }) {
  const fleet = await newFleet({ clock, providers: [provider] });
  const logged = [];
  const log = Object.fromEntries(
    ["debug", "info", "warn", "error"].map((level) => [level, (...entry) => logged.push(entry)]),
  );
  let manager;
  const poll = (look) => expect.poll(look, { timeout, interval: timeout / 1_000 });
  const describe = async () =>
    JSON.stringify(core.clusterTree(await core.readSnapshot(fleet, { namespace: "default", name: "demo" })));
  const ready = (type, name) => fleet.condition(type, name, "Ready");
  const start = () => (manager ??= fleet.manage({ env, log }));
  return {
    ...fleet,
    env,
    poll,
    describe,
    start,
    readyOf: (name) => ready(OpenStackMachine, name),
    clusterReady: () => ready(OpenStackCluster, "demo"),
    async stop() {
      await manager.stop();
      manager = undefined;
    },
    /** Applies the objects, and waits until the infrastructure and this many servers are ready. */
    async up(objects, servers) {
      if (objects.length > 0) await fleet.apply(...objects);
      start();
      const states = async () =>
        [
          ...(await fleet.list(OpenStackCluster)).filter((one) => !core.isExternallyManaged(one)),
          ...(await fleet.list(OpenStackMachine)),
        ]
          .map((one) => [one.kind, core.conditionOf(one, "Ready"), one.metadata.generation])
          .flatMap(([kind, condition, generation]) =>
            condition?.status === "True" && condition.observedGeneration === generation
              ? kind === "OpenStackMachine"
                ? ["ready"]
                : []
              : [`${kind}: ${condition?.message}`],
          );
      await poll(states).toEqual(Array(servers).fill("ready"));
      return fleet.list(OpenStackMachine);
    },
    async remove(type, name) {
      await fleet.delete(type, name);
      start();
      await poll(async () => (await fleet.get(type, name)) && describe()).toBeUndefined();
    },
    /** All that a person could read, but Secrets. */
    async everythingSaid() {
      const Event = { ...core.ConfigMap, kind: "Event", plural: "events" };
      return JSON.stringify([
        logged,
        await Promise.all([Event, core.Machine, OpenStackMachine, OpenStackCluster].map(fleet.list)),
      ]);
    },
  };
}

/** With its credentials applied. Time runs twenty times as fast. */
export async function fakeFleet({ cloud = undefined, provider = openstack, settle = "10" } = {}) {
  const fake = cloud ?? (await startFakeOpenStack());
  if (!cloud) onTestFinished(() => fake.stop());
  const running = fastClock(20);
  let skipped = 0;
  const fleet = await openStackFleet({
    clock: { ...running, now: () => running.now() + skipped },
    env: { IRONHERD_OPENSTACK_SETTLE_SECONDS: settle, IRONHERD_OPENSTACK_POLL_SECONDS: "1" },
    timeout: 60_000,
    provider,
  });
  await fleet.apply(credentials(fake.cloudsYaml()));
  return {
    ...fleet,
    cloud: fake,
    skip: (ms) => void (skipped += ms),
    all: (table, where?) => fake.state.all(table, where),
  };
}

export const floatingIPPool = (spec) =>
  infra(
    "OpenStackFloatingIPPool",
    "public",
    { identityRef: { name: "credentials", cloudName: "lab" }, ...spec },
    "v1alpha1",
  );
export const FROM_POOL = { floatingIPPoolRef: refTo("OpenStackFloatingIPPool", "public") };
