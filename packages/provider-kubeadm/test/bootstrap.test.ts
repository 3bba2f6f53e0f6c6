import { X509Certificate } from "node:crypto";
import { Cluster, ConfigMap, Label, listAll, Machine, Node, Secret, secretBytes } from "@ironherd/core";
import { newAuthority } from "@ironherd/core/pki";
import { KubeadmConfig } from "@ironherd/provider-kubeadm";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { cluster, fastClock, handWritten, simulatedWith } from "../../core/test/support/fleet.ts";
import { BOOTSTRAP, filesIn, kubeadmCluster, kubeadmFleet, secret, workers } from "./support/fleet.ts";

const DAY_MS = 86_400_000;

/** No instance is ever made, so no Node joins. */
const noServers = simulatedWith((driver) => ({ ...driver, resolve: () => Promise.reject(new Error("sold out")) }));

const machineWithConfig = (name, spec = {}, labels = { [Label.controlPlane]: "" }) => [
  ...handWritten(name, { labels }, { bootstrap: { configRef: { apiGroup: BOOTSTRAP, kind: "KubeadmConfig", name } } }),
  { apiVersion: `${BOOTSTRAP}/v1beta2`, kind: "KubeadmConfig", metadata: { name }, spec },
];

/** Time can jump ahead, as it does for a manager that was down. */
function jumpingClock() {
  const base = fastClock(10);
  const clock = { after: base.after, ahead: 0, now: () => base.now() + clock.ahead };
  return clock;
}

const readiness = async (fleet, name) => (await fleet.condition(KubeadmConfig, name, "Ready"))?.message;

test("the holder of the lock keeps it when it loses its labels", async () => {
  const fleet = await kubeadmFleet({ infrastructure: noServers });
  await fleet.apply(...cluster(), ...machineWithConfig("a"));
  fleet.manage();
  await expect.poll(() => fleet.data()).toHaveLength(1);
  await fleet.patch(Machine, "a", { metadata: { labels: null } });
  await fleet.apply(...machineWithConfig("b"));
  await expect.poll(() => readiness(fleet, "b")).toContain("Waiting for Machine a to start the control plane");
});

test("no Machine is told to init while the instance of a holder that was deleted by force is still there", async () => {
  let stuck = true;
  const infrastructure = simulatedWith((driver) => ({
    ...driver,
    observe: async () => (await driver.observe()).map((instance) => ({ ...instance, state: "pending" })),
    create: async (...args) => ({ ...(await driver.create(...args)), state: "pending" }),
    delete: async (id) => (stuck ? undefined : driver.delete(id)),
  }));
  const fleet = await kubeadmFleet({ infrastructure });
  await fleet.apply(...cluster(), ...machineWithConfig("a"));
  fleet.manage();
  await expect.poll(() => fleet.instances()).toHaveLength(1);
  await fleet.stop();
  await fleet.patch(Machine, "a", { metadata: { finalizers: null } });
  await fleet.delete(Machine, "a");
  await fleet.apply(...machineWithConfig("b"));
  fleet.manage();
  await expect.poll(() => readiness(fleet, "b"), { timeout: 20_000 }).toContain("instance of the deleted Machine a");
  stuck = false;
  await expect.poll(() => fleet.data(), { timeout: 20_000 }).toEqual([expect.stringContaining("kubeadm init")]);
});

test("of five Machines, one is told to init: at once, after a restart, without the lock, and once it is gone", async () => {
  const fleet = await kubeadmFleet({ infrastructure: noServers });
  const names = ["a", "b", "c", "d", "e"];
  await fleet.apply(...cluster(), ...names.flatMap((name) => machineWithConfig(name)));
  async function founder(among) {
    const manager = fleet.manage();
    const waiting = async () =>
      (await Promise.all(among.map((name) => readiness(fleet, name)))).filter((text) =>
        text?.includes("to start the control"),
      );
    await expect
      .poll(async () => [(await fleet.data()).length, (await waiting()).length])
      .toEqual([1, among.length - 1]);
    await fleet.quiet();
    await manager.stop();
    expect((await fleet.data()).map((data) => parse(data).runcmd[0].slice(0, 12))).toEqual(["kubeadm init"]);
    return (await fleet.machines()).find(({ spec }) => spec.bootstrap.dataSecretName).metadata.name;
  }
  const first = await founder(names);
  const authority = await fleet.secretText("demo-ca", "tls.crt");
  expect(await founder(names)).toBe(first);
  await fleet.delete(ConfigMap, "demo-lock");
  expect(await founder(names)).toBe(first);

  await fleet.delete(Machine, first);
  expect(await founder(names.filter((name) => name !== first))).not.toBe(first);
  expect(await fleet.secretText("demo-ca", "tls.crt")).toBe(authority);
});

test("a token is short-lived, is kept valid and brought back until the Node joins, and then lapses", async () => {
  const clock = jumpingClock();
  let soldOut = true;
  const infrastructure = simulatedWith((driver, { machine }) =>
    soldOut && !machine?.controlPlane ? { ...driver, resolve: () => Promise.reject(new Error("sold out")) } : driver,
  );
  const fleet = await kubeadmFleet({ clock, infrastructure });
  await fleet.apply(...kubeadmCluster(), ...workers());
  let manager = fleet.manage();
  await expect.poll(fleet.data).toHaveLength(2);
  const join = parse(
    filesIn((await fleet.data()).find((data) => data.includes("kubeadm join")))[
      "/run/kubeadm/kubeadm-join-config.yaml"
    ],
  );
  const workload = await fleet.nodes();
  const tokens = async () => (await listAll(workload, Secret)).items;
  const field = async (key) => secretBytes((await tokens())[0], key)?.toString();
  const minutesLeft = async () => (Date.parse(await field("expiration")) - clock.now()) / 60_000;
  async function later(minutes) {
    await manager.stop();
    clock.ahead += minutes * 60_000;
    manager = fleet.manage();
  }
  const token = async () => `${await field("token-id")}.${await field("token-secret")}`;
  expect(await token()).toBe(join.discovery.bootstrapToken.token);
  expect(await minutesLeft()).toBeLessThanOrEqual(15);

  await later(20);
  await expect.poll(minutesLeft).toBeGreaterThan(0);
  await workload.delete(Secret, (await tokens())[0].metadata);
  await later(20);
  await expect.poll(token).toBe(join.discovery.bootstrapToken.token);

  soldOut = false;
  await later(1);
  await fleet.settled();
  await later(20);
  await fleet.settled();
  await fleet.quiet();
  expect(await minutesLeft()).toBeLessThan(0);
  expect([(await tokens()).length, (await listAll(workload, Node)).items.length]).toEqual([1, 2]);
});

test("the user's own authority is used and left alone, and the kubeconfig is renewed long before it expires", async () => {
  const clock = jumpingClock();
  const fleet = await kubeadmFleet({ clock });
  const own = await newAuthority("mine", { now: clock.now(), days: 900, algorithm: "ECDSA-P384" });
  await fleet.apply(...kubeadmCluster(), secret("demo-ca", { "tls.crt": own.certificate, "tls.key": own.key }));
  const manager = fleet.manage();
  await fleet.settled();
  expect(filesIn((await fleet.data())[0])).toMatchObject({
    "/etc/kubernetes/pki/ca.crt": own.certificate,
    "/etc/kubernetes/pki/ca.key": own.key,
  });
  expect((await fleet.get(Secret, "demo-ca")).metadata.ownerReferences).toBeUndefined();
  for (const purpose of ["etcd", "proxy", "sa"]) {
    expect(await fleet.get(Secret, `demo-${purpose}`)).toMatchObject({
      type: "cluster.x-k8s.io/secret",
      metadata: { labels: { [Label.clusterName]: "demo" } },
    });
  }

  const admin = async () =>
    new X509Certificate(
      Buffer.from(parse(await fleet.secretText("demo-kubeconfig")).users[0].user["client-certificate-data"], "base64"),
    );
  const daysLeft = async () => Math.round((Date.parse((await admin()).validTo) - clock.now()) / DAY_MS);
  await expect.poll(daysLeft).toBe(365);
  await manager.stop();
  clock.ahead += 200 * DAY_MS;
  fleet.manage();
  await expect.poll(daysLeft).toBe(365);
  expect((await admin()).verify(new X509Certificate(own.certificate).publicKey)).toBe(true);
  expect((await admin()).subject).toBe("O=system:masters\nCN=kubernetes-admin");
});

test("what is missing or broken is named, nobody's Secret is overwritten, and mending it is enough", async () => {
  const fleet = await kubeadmFleet();
  const [one, other] = await Promise.all(
    [1, 2].map(() => newAuthority("mine", { now: Date.now(), days: 9, algorithm: "ECDSA-P256" })),
  );
  const files = [{ path: "/etc/x", contentFrom: { secret: { name: "extras", key: "x" } } }];
  await fleet.apply(
    ...cluster(),
    ...machineWithConfig("a", { files }),
    secret("a", { mine: "yes" }),
    secret("demo-ca", { "tls.crt": one.certificate, "tls.key": other.key }),
  );
  fleet.manage();
  const says = (text) => expect.poll(() => readiness(fleet, "a")).toContain(text);
  await says("The Secret a exists, and is not this object's");
  await fleet.delete(Secret, "a");
  await says("The Secret demo-ca needs a tls.crt in PEM, and its tls.key must belong to that");
  await fleet.apply(secret("demo-ca", { "tls.crt": one.certificate, "tls.key": one.key }));
  await says("The Secret extras does not exist");
  const ownedBy = (ownerReferences) => fleet.patch(Secret, "demo-ca", { metadata: { ownerReferences } });
  await ownedBy([{ apiVersion: "cluster.x-k8s.io/v1beta2", kind: "Cluster", name: "demo", uid: "earlier" }]);
  await says("The Secret demo-ca belongs to an earlier Cluster of this name");
  await ownedBy(null);
  await fleet.apply(secret("extras", { y: "" }));
  await says('The Secret extras has no key "x"');
  await fleet.apply(secret("extras", { x: "here" }));
  await fleet.settled();
  expect(filesIn((await fleet.data())[0])["/etc/x"]).toBe("here");

  // A running cluster would trust no new authority.
  await expect
    .poll(async () => (await fleet.get(Cluster, "demo")).status.initialization.controlPlaneInitialized)
    .toBe(true);
  await fleet.delete(Secret, "demo-etcd");
  await fleet.apply(...machineWithConfig("b"));
  await expect.poll(() => readiness(fleet, "b")).toBe("The Secret demo-etcd does not exist");
});
