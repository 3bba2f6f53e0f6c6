// Upstream's classes: what they expand to, and that Cluster API's own topology controller makes the same of them.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as core from "@ironherd/core";
import aws from "@ironherd/provider-aws";
import baremetal from "@ironherd/provider-baremetal";
import kubeadm from "@ironherd/provider-kubeadm";
import openstack from "@ironherd/provider-openstack";
import { eventually, inSandbox, needs, sharedFolder, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { runDeployments } from "../../src/go-controllers/deployments.ts";
import { installGoManagers, obstacleToGoManagers } from "../../src/go-controllers/managers.ts";
import { upstreamClass, withImageName } from "../support/upstream-classes.ts";
import { newUser, toYaml } from "../support/user.ts";

const OWNED = "topology.cluster.x-k8s.io/owned";

async function expand(store, providers, objects, namespace?) {
  const options = { store, registry: new core.Registry(providers), namespace, readOnly: true };
  const prepared = await core.prepareManifests([{ name: "input.yaml", text: toYaml(objects) }], options);
  return (await core.planManifests(prepared, { ...options, objects: true })).objects;
}

/** By their part in the cluster. */
function partsOf(objects) {
  const named = ({ kind, name }) => objects.find((one) => one.kind === kind && one.metadata.name === name);
  const [cluster, pool] = ["Cluster", "MachineDeployment"].map((kind) => objects.find((one) => one.kind === kind));
  const controlPlane = named(cluster.spec.controlPlaneRef);
  return {
    infra: named(cluster.spec.infrastructureRef),
    controlPlane,
    head: named(controlPlane.spec.machineTemplate.spec.infrastructureRef),
    headCheck: named({ kind: "MachineHealthCheck", name: controlPlane.metadata.name }),
    pool,
    worker: named(pool.spec.template.spec.infrastructureRef),
    bootstrap: named(pool.spec.template.spec.bootstrap.configRef),
    poolCheck: named({ kind: "MachineHealthCheck", name: pool.metadata.name }),
  };
}

/** The infrastructure providers' CRDs. Without their webhooks, each serves one version: Metal3's v1beta1. */
function infrastructureCrds() {
  const crds = ["crds", "classes", "dev"].flatMap((folder) =>
    readdirSync(join(sharedFolder(), "upstream", folder))
      .filter((file) => /^infrastructure.*(cluster|machine)(template)?s\.yaml$/.test(file))
      .map((file) => parse(readFileSync(join(sharedFolder(), "upstream", folder, file), "utf8"))),
  );
  const pools = structuredClone(crds.find(({ spec }) => spec.names.kind === "DevMachineTemplate"));
  pools.spec.names = { kind: "DevMachinePoolTemplate", plural: "devmachinepooltemplates" };
  return [...crds, pools].map(({ spec: { group, names, scope, versions }, apiVersion, kind }) => {
    const name = names.kind.startsWith("Metal3") ? "v1beta1" : "v1beta2";
    const version = { ...versions.find((one) => one.name === name), storage: true };
    const contract = /^(Metal3|AWS)/.test(names.kind) ? "v1beta1" : "v1beta2";
    const metadata = { name: `${names.plural}.${group}`, labels: { [`cluster.x-k8s.io/${contract}`]: name } };
    return { apiVersion, kind, metadata, spec: { group, names, scope, versions: [version] } };
  });
}

const createAll = (lab, items, ...flags) =>
  lab.kubectl(
    ["create", "--validate=false", "-f", "-", ...flags],
    JSON.stringify({ apiVersion: "v1", kind: "List", items }),
  );

needs("shared")("with no cluster and no credentials", () => {
  async function expanded(providers, { cluster, others }) {
    const store = await core.openEmbeddedStore();
    onTestFinished(() => store.close());
    return partsOf(await expand(store, [...providers, kubeadm], [...others, cluster]));
  }

  test("plan --objects prints the expansion of the AWS class, which is v1beta1", async () => {
    const [{ cluster, others }, user] = [upstreamClass("aws"), newUser()];
    const plan = ["plan", "-f", user.save("class.yaml", [...others, cluster]), "--objects"];
    const { objects, totals } = JSON.parse((await user.ironherd(...plan, "-o", "json")).stdout);
    const extraArgs = [{ name: "cloud-provider", value: "aws" }];
    expect([partsOf(objects), totals.create]).toMatchObject([
      {
        infra: { kind: "AWSCluster", spec: { region: "us-east-1", sshKeyName: "demo" } },
        controlPlane: { spec: { kubeadmConfigSpec: { clusterConfiguration: { controllerManager: { extraArgs } } } } },
        head: { spec: { template: { spec: { instanceType: "t3.large", sshKeyName: "demo" } } } },
        worker: { spec: { template: { spec: { instanceType: "m5.large" } } } },
      },
      3,
    ]);
    expect((await user.ironherd(...plan)).stdout).toMatch(/kind: AWSCluster\n[^]*---\n[^]*Machines: 3 to create/);
  });

  test("the Metal3 class's patches apply to its v1beta1 templates", async () => {
    const { cluster, others } = upstreamClass("metal3");
    // The example's own data templates take addresses from pools, which Ironherd lacks.
    const data = ["example-cp-metadata", "example-md-metadata"].map((name) => ({
      apiVersion: "infrastructure.cluster.x-k8s.io/v1beta1",
      kind: "Metal3DataTemplate",
      metadata: { name },
      spec: { clusterName: cluster.metadata.name },
    }));
    const { infra, worker } = await expanded([baremetal], { cluster, others: [...others, ...data] });
    expect(infra.spec).toEqual({ controlPlaneEndpoint: { host: "192.0.2.1", port: 6443 } });
    expect(worker.spec.template.spec).toMatchObject({
      image: { diskFormat: "raw" },
      dataTemplate: { name: "example-md-metadata" },
    });
  });

  test("the OpenStack class expands with an image's name or reference, and with Flatcar", async () => {
    const { infra, worker } = await expanded([openstack], withImageName(upstreamClass("openstack"), "ubuntu"));
    expect(infra.metadata.labels).toMatchObject({ "capo.e2e.test/template-metadata": "propagated" });
    expect(worker.spec.template.spec.image).toEqual({ filter: { name: "ubuntu" } });
    const plain = await expanded([openstack], upstreamClass("openstack", { INJECT_IGNITION_SYSEXT: "false" }));
    expect(plain.worker.spec.template.spec.image).toEqual({ imageRef: { name: "node-image" } });
    expect((await expanded([openstack], upstreamClass("openstack"))).worker.spec.template.spec.image).toBeDefined();
  });
});

needs("shared", "kubernetes")("on an API server", () => {
  test("the quick start's class expands through the field contract, with no plugin for its kinds", async () => {
    const lab = await startKubernetes();
    onTestFinished(() => lab.stop());
    const user = newUser({ env: { KUBECONFIG: lab.kubeconfig } });
    await createAll(
      lab,
      infrastructureCrds().filter(({ metadata }) => metadata.name.startsWith("dev")),
    );
    await user.ironherd("install", "--crds-only");
    const { cluster, others } = upstreamClass("dev");
    await user.ironherd("up", "--no-wait", "-f", user.save("class.yaml", [...others, cluster]));
    user.start(["run"]);
    await lab.kubectl(["wait", "--for=condition=TopologyReconciled", "cluster/demo", "--timeout=60s"]);
    const { infra, controlPlane, worker, poolCheck } = partsOf(
      (await lab.contents()).filter(({ metadata }) => OWNED in (metadata.labels ?? {})),
    );
    expect([infra.kind, infra.spec.backend.docker.failureDomains.length]).toEqual(["DevCluster", 8]);
    expect(worker.spec.template.spec.backend.docker.customImage).toBe("kindest/node:v1.34.0");
    expect(controlPlane.spec.kubeadmConfigSpec.files[0].content).toMatch(/config.k8s.io\/v1\n[^]*enforce: "baseline"/);
    expect(poolCheck.spec.checks.unhealthyNodeConditions).toHaveLength(2);
  });
});

const obstacle = obstacleToGoManagers();

needs("shared", "kubernetes")(`beside the Go topology controller${obstacle ? ` (skipped. ${obstacle})` : ""}`, () => {
  let lab, sandbox, pods, store;
  beforeAll(async () => {
    if (obstacle) return;
    [lab, sandbox] = await Promise.all([startKubernetes(), inSandbox("classes", async (made) => made)]);
    await createAll(lab, infrastructureCrds());
    pods = runDeployments(lab.request, await installGoManagers(lab, sandbox));
    store = await core.openStore({ home: "kubernetes", kubeconfigs: [lab.kubeconfig] });
  });
  afterAll(async () => {
    await Promise.all([pods?.stop(), store?.close()]);
    await Promise.all([lab?.stop(), sandbox?.close()]);
  });

  /** With each generated name replaced by its part, and without what the managers record. */
  function comparable(objects) {
    const parts = Object.entries(partsOf(objects)).filter(([, object]) => object);
    const isRecord = (key) => /last-applied|revision|conversion-data/.test(key);
    const contents = parts.map(
      ([
        part,
        {
          kind,
          spec,
          metadata: { labels, annotations = {} },
        },
      ]) => [part, { kind, spec, labels, annotations: Object.entries(annotations).filter(([key]) => !isRecord(key)) }],
    );
    const partNamed = (name) => parts.find(([, { metadata }]) => metadata.name === name)?.[0] ?? name;
    return JSON.parse(JSON.stringify(Object.fromEntries(contents)), (_, value) =>
      typeof value === "string" ? partNamed(value) : value,
    );
  }

  test.skipIf(obstacle).for([
    ["aws", [aws, kubeadm], () => upstreamClass("aws")],
    ["dev", [kubeadm], () => upstreamClass("dev")],
    ["metal3", [kubeadm], () => upstreamClass("metal3")],
    ["openstack", [openstack, kubeadm], () => withImageName(upstreamClass("openstack"), "ubuntu")],
    // With no plugin, nothing refuses Flatcar's Ignition.
    [
      "openstack-flatcar",
      [],
      () => upstreamClass("openstack", { OPENSTACK_BASTION_ENABLED: "true", ADD_IMAGE_VERSION: "true" }),
    ],
  ])("%s expands to the same objects, and a takeover changes none", async ([namespace, providers, read]) => {
    const { cluster, others } = read();
    const apply = (objects) => lab.kubectl(["apply", "--validate=false", "-n", namespace, "-f", "-"], toYaml(objects));
    await lab.kubectl(["create", "namespace", namespace]);
    await eventually("the Go webhooks to accept the class", () => apply(others));
    // The API server and the Go webhooks give ours the defaults that theirs get.
    const planned = await expand(store, providers, [cluster], namespace);
    const derived = planned.filter(({ kind }) => kind !== "Cluster");
    const defaulted = await Promise.all(
      derived.map(async (one) => JSON.parse(await createAll(lab, [one], "--dry-run=server", "-o", "json"))),
    );

    await eventually("the Go webhooks to accept the Cluster", () => apply([cluster]));
    const made = async () =>
      (await lab.contents()).filter(
        ({ metadata }) => metadata.namespace === namespace && OWNED in (metadata.labels ?? {}),
      );
    const ofKinds = async () => (await made()).filter(({ kind }) => planned.some((one) => one.kind === kind));
    const wait = ["wait", "--for=condition=TopologyReconciled", "-n", namespace, "clusters", "--all", "--timeout=60s"];
    await lab.kubectl(wait).catch(async (cause) => {
      throw new Error(await lab.kubectl(["get", "clusters,clusterclasses", "-n", namespace, "-o", "yaml"]), { cause });
    });
    await expect.poll(ofKinds, { interval: 500 }).toHaveLength(planned.length);
    const theirs = await ofKinds();
    expect(comparable([...defaulted, planned.find(({ kind }) => kind === "Cluster")])).toEqual(comparable(theirs));

    const specs = (objects) => Object.values(partsOf(objects)).map((one) => one && [one.metadata.name, one.spec]);
    expect(specs(await expand(store, providers, [cluster], namespace))).toEqual(specs(theirs));
  });
});
