// Cluster API's own managers make a cluster of booted machines. Ironherd takes it over, rolls it, and hands it back.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  inSandbox,
  LAB_PROVIDER,
  listBalancers,
  listMachines,
  repositoryFolder,
  startKubernetes,
} from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { deploymentOf, runDeployments } from "../../src/go-controllers/deployments.ts";
import { ironherdContainer } from "../../src/go-controllers/ironherd.ts";
import { installGoManagers, obstacleToGoManagers } from "../../src/go-controllers/managers.ts";
import { emptyLab, etcdMembers, explainFailure, isReady, MINUTES, patiently } from "../support/real-cluster.ts";
import { newUser, toYaml } from "../support/user.ts";

const obstacle = obstacleToGoManagers();
const CAPI = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default";
const INFRA = "/apis/infrastructure.cluster.x-k8s.io/v1alpha1/namespaces/default";
const CONTROL_PLANE = "/apis/controlplane.cluster.x-k8s.io/v1beta2/namespaces/default/kubeadmcontrolplanes";
const POOLS = [`${CONTROL_PLANE}/demo-control-plane`, `${CAPI}/machinedeployments/demo-workers`];
const GO = ["capi", "capi-kubeadm-bootstrap", "capi-kubeadm-control-plane", "lab"].map(
  (prefix) => `${prefix}-controller-manager`,
);

/** The example, without its health check and its add-on. */
const manifest = () =>
  parseAllDocuments(readFileSync(join(repositoryFolder, "examples/cluster.yaml"), "utf8"))
    .map((document) => document.toJS())
    .filter(({ kind }) => !["MachineHealthCheck", "ClusterResourceSet", "ConfigMap"].includes(kind));

/** Does what Cluster API's contract asks of an infrastructure provider, and knows nothing of Ironherd's identities. */
function goLabProvider({ request }) {
  const get = async (path) => (await request("GET", path)).body;
  const call = async (method, path, body?) =>
    (await fetch(process.env.MACHINE_LAB_URL + path, { method, body: JSON.stringify(body) })).json();

  const KINDS = {
    labcluster: {
      remove: ({ uid }) => call("DELETE", `/balancers/${uid}`),
      async create({ uid }) {
        const [host, port] = (await call("PUT", `/balancers/${uid}`)).balancers[0].endpoint.split(":");
        return { controlPlaneEndpoint: { host, port: Number(port) } };
      },
    },
    labmachine: {
      remove: ({ name }) => call("DELETE", `/machines/${name}`),
      async create({ name, labels, ownerReferences }) {
        const owner = ownerReferences?.find(({ kind }) => kind === "Machine");
        const { bootstrap, version } = (owner && (await get(`${CAPI}/machines/${owner.name}`)).spec) ?? {};
        if (!bootstrap?.dataSecretName) return undefined;
        const secret = await get(`/api/v1/namespaces/default/secrets/${bootstrap.dataSecretName}`);
        const tags =
          "cluster.x-k8s.io/control-plane" in labels ? { endpoint: (await listBalancers())[0].endpoint } : {};
        await call("PUT", `/machines/${name}`, { version, tags, userData: secret.data.value });
        return { providerID: `lab:///${name}` };
      },
    },
  };

  async function reconcile(kind, { metadata, status }) {
    const path = `${INFRA}/${kind}s/${metadata.name}`;
    const finalizer = `${kind}.infrastructure.cluster.x-k8s.io`;
    const others = (metadata.finalizers ?? []).filter((name) => name !== finalizer);
    if (metadata.deletionTimestamp) {
      await KINDS[kind].remove(metadata);
      await request("PATCH", path, { metadata: { finalizers: others } });
    } else if (!status?.initialization?.provisioned) {
      await request("PATCH", path, { metadata: { finalizers: [...others, finalizer] } });
      const spec = await KINDS[kind].create(metadata);
      if (spec) await request("PATCH", path, { spec });
      if (spec) await request("PATCH", `${path}/status`, { status: { initialization: { provisioned: true } } });
    }
  }

  let state = "ready";
  const ended = (async () => {
    for (; state === "ready"; await sleep(500))
      for (const kind in KINDS)
        for (const object of (await get(`${INFRA}/${kind}s`)).items) await reconcile(kind, object);
  })();
  return { state: () => state, stop: () => ((state = "exited"), ended) };
}

async function installGoLabProvider(lab, user) {
  const { stdout } = await user.ironherd("install", "--print", "--crds-only", "-o", "json");
  const crds = JSON.parse(stdout).items.filter(({ metadata }) => metadata.name.startsWith("lab"));
  for (const { metadata } of crds) {
    delete metadata.labels["app.kubernetes.io/managed-by"];
    metadata.labels["cluster.x-k8s.io/provider"] = "infrastructure-lab";
  }
  await lab.kubectl(["create", "-f", "-"], toYaml([...crds, ...deploymentOf("infrastructure-lab", "lab")]));
  await lab.kubectl(["wait", "--for=condition=Established", "crd", "--all"]);
}

test.skipIf(obstacle)(
  `a cluster of the Go controllers is taken over, rolled and handed back${obstacle ? ` (skipped. ${obstacle})` : ""}`,
  { timeout: 25 * MINUTES },
  async () => {
    const [lab, sandbox] = await Promise.all([startKubernetes(), inSandbox("takeover", async (made) => made)]);
    onTestFinished(() => Promise.all([lab.stop(), sandbox.close(), emptyLab()]));
    const env = { MACHINE_LAB_URL: process.env.MACHINE_LAB_URL };
    const user = newUser({ env: { ...env, KUBECONFIG: lab.kubeconfig }, flags: ["--provider", LAB_PROVIDER] });
    const containers = await installGoManagers(lab, sandbox);
    await installGoLabProvider(lab, user);
    const pods = runDeployments(lab.request, {
      ...containers,
      "lab-controller-manager": () => goLabProvider(lab),
      ironherd: ironherdContainer(lab, sandbox, { ...env, PATH: process.env.PATH, HOME: user.home }),
    });
    onTestFinished(async ({ task }) => {
      await pods.stop();
      if (task.result.state === "fail")
        for (const name of [...GO, "ironherd"]) console.log(`--- ${name}\n${pods.logOf(name).slice(-6_000)}`);
    });
    explainFailure();

    const get = async (path) => (await lab.request("GET", path)).body;
    const machines = async () => (await get(`${CAPI}/machines`)).items;
    const namesOf = (objects) => objects.map(({ metadata }) => metadata.name).sort();

    /**
     * Has the running controllers put a label on both Machines in place. Once their status has seen that edit, they
     * have also judged whether the Machines are up to date. Resolves with the Machines' names.
     */
    async function judgedBy(side) {
      const metadata = { labels: { "judged-by": side } };
      await lab.request("PATCH", POOLS[0], { spec: { machineTemplate: { metadata } } });
      await lab.request("PATCH", POOLS[1], { spec: { template: { metadata } } });
      await patiently(`${side} to see the edit`, async () => {
        const pools = await Promise.all(POOLS.map(get));
        const seen = pools.every(({ metadata: { generation }, status }) => status.observedGeneration === generation);
        return seen && (await machines()).every((machine) => machine.metadata.labels["judged-by"] === side);
      });
      const conditionOf = ({ status }, type) => status.conditions.find((one) => one.type === type);
      for (const pool of await Promise.all(POOLS.map(get)))
        expect(conditionOf(pool, "RollingOut")).toMatchObject({
          status: "False",
        });
      const judged = await machines();
      expect(judged.map((one) => [one.metadata.deletionTimestamp, conditionOf(one, "UpToDate").status])).toEqual(
        Array(2).fill([undefined, "True"]),
      );
      expect((await listMachines()).map(({ name }) => name)).toEqual(namesOf(judged));
      return namesOf(judged);
    }

    await patiently("the Go webhooks to accept the cluster", () =>
      lab.kubectl(["apply", "-f", "-"], toYaml(manifest())),
    );
    // Only a webhook gives the pool its selector, and serves it as v1beta1.
    expect((await get(POOLS[1].replace("v1beta2", "v1beta1"))).spec.selector.matchLabels).toBeDefined();
    await patiently(
      "the Go controllers to make the cluster",
      async () => (await machines()).filter(isReady).length === 2,
    );
    const made = await judgedBy("go");

    const report = JSON.parse((await user.ironherd("takeover", "--dry-run", "-o", "json")).stdout);
    expect(report).toMatchObject({ objections: [], cloudWrites: [], plan: { totals: { replace: 0, delete: 0 } } });
    expect([report.deployments.length, report.webhookConfigurations.length]).toEqual([4, 6]);

    await user.ironherd("takeover", "--image", "ironherd:test");
    expect(pods.running()).toEqual(["ironherd"]);
    expect(await judgedBy("ironherd")).toEqual(made);

    for (const pool of ["kubeadmcontrolplane/demo-control-plane", "md/demo-workers"]) {
      await user.ironherd("rollout", "restart", pool);
      await user.ironherd("rollout", "status", pool, "--timeout=10m");
    }
    const rolled = await judgedBy("ironherd-again");
    expect(rolled.filter((name) => made.includes(name))).toEqual([]);
    expect(pods.logOf("ironherd")).not.toMatch(/is forbidden: User/);

    await user.ironherd("takeover", "--undo");
    expect(pods.running()).toEqual(GO.toSorted());
    expect(await judgedBy("go-again")).toEqual(rolled);
    await patiently("the Go controllers to find the cluster available", async () =>
      (await get(`${CAPI}/clusters/demo`)).status.conditions.some(
        ({ type, status }) => type === "Available" && status === "True",
      ),
    );
    expect(await etcdMembers(rolled[0])).toMatchObject([{ name: rolled[0], healthy: true }]);
    expect(namesOf(await machines())).toEqual(rolled);

    // Nothing of Ironherd's holds up a deletion.
    await lab.kubectl(["delete", "cluster", "demo", "--timeout=5m"]);
    expect([await listMachines(), await listBalancers()]).toEqual([[], []]);
  },
);
