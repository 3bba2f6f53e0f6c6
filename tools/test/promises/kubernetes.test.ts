// One `ironherd run` for each test, and never a restart of it, against one real API server that has a bad day.

import { join } from "node:path";
import { Cluster, ConfigMap, installCrds, openEmbeddedStore, openStore, Registry, Secret } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { needs, startKubernetes, startWire } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFailed, onTestFinished, test } from "vitest";
import { Canaries } from "../support/canaries.ts";
import { providerIDsOf, quickstartOf } from "../support/quickstart.ts";
import { newUser } from "../support/user.ts";

const PATIENTLY = { timeout: 150_000, interval: 100 };

needs("kubernetes")("on a real API server", () => {
  let lab, store;
  let serial = 0;
  beforeAll(async () => {
    lab = await startKubernetes({ durable: true });
    store = await openStore({ home: "kubernetes", kubeconfigs: [lab.kubeconfig] });
    await installCrds(store, new Registry([simulatedProvider]));
  });
  afterAll(() => Promise.all([store?.close(), lab?.stop()]));

  /** Four Machines at rest, and a manager that reaches the API server through a wire. */
  async function managed({ login = (kubeconfig, _user) => kubeconfig } = {}) {
    const namespace = `test-${++serial}`;
    const wire = await startWire(Number(new URL(lab.url).port));
    onTestFinished(() => wire.stop());
    const user = newUser({ flags: ["--provider", "simulated", "--namespace", namespace] });
    const quickstart = quickstartOf(user);
    const direct = lab.kubeconfigFor("manager");
    const kubeconfig = user.save("kubeconfig", login(direct.replace(lab.url, `https://127.0.0.1:${wire.port}`), user));
    await lab.request("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
    await lab.kubectl(["apply", "--namespace", namespace, "--validate=false", "-f", quickstart.file]);
    const manager = user.start(["run", "--kubeconfig", kubeconfig, "--lease-seconds", "6"]);
    onTestFailed(() => console.error(manager.output.stderr.slice(-20_000)));

    const path = (plural) => `/apis/cluster.x-k8s.io/v1beta2/namespaces/${namespace}/${plural}`;
    const machines = async () => (await lab.request("GET", path("machines"))).body.items;
    const running = async () => (await machines()).map(({ status }) => status?.phase);
    async function settled(count) {
      await expect.poll(running, PATIENTLY).toEqual(Array(count).fill("Running"));
      expect(await quickstart.instances()).toEqual(providerIDsOf(await machines()));
    }
    async function scale(replicas) {
      const { status } = await lab.request("PATCH", path("machinedeployments/quickstart-workers"), {
        spec: { replicas },
      });
      expect(status).toBe(200);
    }
    await settled(4);
    return { ...quickstart, user, wire, manager, path, machines, settled, scale };
  }

  test("a manager outlives the API server and etcd being killed while it launches", { timeout: 400_000 }, async () => {
    const fleet = await managed();
    for (const [server, replicas] of [
      ["apiServer", 20],
      ["etcd", 40],
    ]) {
      const before = (await fleet.machines()).length;
      await fleet.scale(replicas);
      await expect.poll(async () => (await fleet.machines()).length, { interval: 5 }).toBeGreaterThan(before);
      let launchedMeanwhile;
      await lab.restart(server, async () => (launchedMeanwhile = await fleet.launches()));
      expect(launchedMeanwhile).toBeLessThan(replicas + 1);
      await fleet.settled(replicas + 1);
    }
    expect(await fleet.launches()).toBe(41);
  });

  test("a manager outlives the compaction of what its watches had yet to hear", { timeout: 400_000 }, async () => {
    const fleet = await managed();
    const { resourceVersion } = await store.list(ConfigMap);
    const worker = (await fleet.machines()).find(({ metadata }) => metadata.name.includes("workers"));
    fleet.wire.cut(true);
    await lab.request("DELETE", fleet.path(`machines/${worker.metadata.name}`));
    await fleet.scale(4);
    await lab.compact();
    // Its cache would still have the history.
    await lab.restart("apiServer");
    await expect(store.watch(ConfigMap, { resourceVersion }).next()).rejects.toMatchObject({ reason: "Expired" });

    fleet.wire.cut(false);
    await fleet.settled(5);
    expect(await fleet.instances()).not.toContain(worker.spec.providerID);
    expect(await fleet.launches()).toBe(6);
  });

  test("a manager outlives its connections going silent", async () => {
    const fleet = await managed();
    expect(fleet.wire.silence()).toBeGreaterThan(5);
    await fleet.scale(5);
    await fleet.settled(6);
    expect(await fleet.launches()).toBe(6);
  });

  test("a manager outlives a token that is revoked, and replaced only after the lease has been lost", async () => {
    async function issue(name) {
      const accounts = "/api/v1/namespaces/default/serviceaccounts";
      await lab.request("POST", accounts, { metadata: { name } });
      await lab.kubectl([
        "create",
        "clusterrolebinding",
        name,
        "--clusterrole=cluster-admin",
        `--serviceaccount=default:${name}`,
      ]);
      const { body } = await lab.request("POST", `${accounts}/${name}/token`, { spec: {} });
      return { token: body.status.token, revoke: () => lab.request("DELETE", `${accounts}/${name}`) };
    }
    const [first, second] = [await issue("first"), await issue("second")];
    const login = (kubeconfig, user) =>
      kubeconfig.replace(/token: .*/, `tokenFile: ${user.save("token", first.token)}`);
    const fleet = await managed({ login });

    await first.revoke();
    await expect
      .poll(() => fleet.manager.output.stderr)
      .toMatch(/no longer leading.*cannot ask for the lease: Unauthorized/s);
    await fleet.scale(4);
    fleet.user.save("token", second.token);
    await fleet.settled(5);
    expect([first, second].filter(({ token }) => fleet.manager.output.stderr.includes(token))).toEqual([]);
  });

  test("the search for canaries finds one in output, an event, a condition and an embedded store's history", async () => {
    const user = newUser();
    const names = ["printed", "event", "condition", "history", "kept"];
    const stringData = Object.fromEntries(names.map((name) => [`${name}-password`, `planted-${name}`]));
    const metadata = { namespace: "default", name: "planted" };
    await store.create(Secret, { metadata, stringData });
    await store.create(Cluster, { metadata, spec: { paused: true } });
    const event = { metadata, involvedObject: metadata, message: "planted-event" };
    await lab.request("POST", "/api/v1/namespaces/default/events", event);
    onTestFinished(() => store.delete(Secret, metadata));
    const conditions = [
      {
        type: "Ready",
        status: "False",
        reason: "R",
        message: "planted-condition",
        lastTransitionTime: "2030-01-01T00:00:00Z",
      },
    ];
    await store.patch(Cluster, metadata, { status: { conditions } }, { subresource: "status" });
    const embedded = await openEmbeddedStore(join(user.home, "ironherd.db"));
    await embedded.create(ConfigMap, { metadata: { ...metadata, annotations: { a: btoa("planted-history") } } });
    await embedded.delete(ConfigMap, metadata);
    await embedded.close();

    const commands = [{ args: ["plan"], output: { stdout: "planted-printed", stderr: "" } }];
    const leaks = await new Canaries().leaks(user.home, commands);
    expect(leaks.map((leak) => leak.split(":")[0]).sort()).toEqual([
      "Cluster planted",
      "ConfigMap planted",
      "Event planted",
      'the output of "ironherd plan"',
    ]);
  });
});
