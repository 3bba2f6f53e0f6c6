// A full installation on a real API server, whose manager runs beside it in place of the Deployment's Pods.

import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { findOnPath, freePort, needs, sharedFolder, startKubernetes } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startManager } from "../support/manager.ts";
import { newUser } from "../support/user.ts";

const SIMULATED = ["--provider", "simulated"];
const CAPI = (version) => `/apis/cluster.x-k8s.io/${version}/namespaces`;
const LEASES = (namespace) => `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;

const MANAGER = "system:serviceaccount:ironherd-system:ironherd";

/** Another project's CRD, which serves only v1alpha1. */
const crdOf = (group, kind, plural = `${kind.toLowerCase()}s`) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${plural}.${group}`, labels: { "cluster.x-k8s.io/v1beta1": "v1alpha1" } },
  spec: {
    group,
    scope: "Namespaced",
    names: { kind, plural },
    versions: [
      {
        name: "v1alpha1",
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
      },
    ],
  },
});

needs("kubernetes")("in a cluster", () => {
  let lab, webhookPort;
  beforeAll(async () => {
    [lab, webhookPort] = await Promise.all([startKubernetes(), freePort()]);
  });
  afterAll(() => lab?.stop());

  const operator = () => newUser({ env: { KUBECONFIG: lab.kubeconfig } });
  const install = async (user, ...more) =>
    JSON.parse(
      (
        await user.ironherd(
          "install",
          ...SIMULATED,
          `--webhook-url=https://127.0.0.1:${webhookPort}`,
          "-o",
          "json",
          ...more,
        )
      ).stdout,
    );
  const items = async (path) => (await lab.request("GET", path)).body.items;
  const phases = async (namespace) =>
    (await items(`${CAPI("v1beta2")}/${namespace}/machines`)).map(({ status }) => status?.phase);

  async function manager(user, ...flags) {
    const started = await startManager(lab, user, [...SIMULATED, "--listen=127.0.0.1:0", ...flags], SIMULATED);
    onTestFinished(() => started.kill("SIGTERM"));
    const { port } = JSON.parse(started.output.stderr.split("\n").find((line) => line.includes('"listening"')));
    const get = (path) => fetch(`http://127.0.0.1:${port}${path}`).then((reply) => reply.text());
    await expect.poll(() => get("/readyz")).toBe("ok\n");
    return { ...started, get };
  }
  const withWebhook = (user) => manager(user, `--webhook-listen=127.0.0.1:${webhookPort}`);

  async function declare(user, namespace, labels = "") {
    await lab.request("POST", "/api/v1/namespaces", { metadata: { name: namespace } });
    const { stdout } = await user.ironherd(
      "generate",
      "cluster",
      "demo",
      "-i",
      "simulated",
      "--worker-machine-count=1",
      "-n",
      namespace,
    );
    await lab.kubectl(
      ["apply", "-f", "-"],
      stdout.replace(/^kind: Cluster\nmetadata:\n/m, `$&  labels: {${labels}}\n`),
    );
  }

  test("install leaves another's CRD alone unless asked, passes the restricted Pod standard, and can be repeated", async () => {
    const user = operator();
    const name = "machinedrainrules.cluster.x-k8s.io";
    const { items: printed } = JSON.parse((await user.ironherd("install", "--print", "-o", "json")).stdout);
    const crd = printed.find(({ metadata }) => metadata.name === name);
    await lab.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
      ...crd,
      metadata: { name },
    });

    const addresses = crdOf("ipam.cluster.x-k8s.io", "IPAddress", "ipaddresses");
    await lab.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", addresses);
    const kept = `foreign ${addresses.metadata.name}`;

    const results = async (...flags) => (await install(user, ...flags)).map((one) => `${one.result} ${one.name}`);
    expect((await results()).filter((line) => !line.startsWith("created"))).toEqual([`foreign ${name}`, kept]);
    expect((await results("--take-over-crds")).filter((line) => !line.startsWith("unchanged"))).toEqual([
      `updated ${name}`,
      kept,
    ]);
    await lab.kubectl(["delete", "crd", addresses.metadata.name]);
    expect(await results()).toContain(`created ${addresses.metadata.name}`);

    await lab.kubectl(["label", "namespace", "ironherd-system", "pod-security.kubernetes.io/enforce=restricted"]);
    const { spec } = printed.find(({ kind }) => kind === "Deployment").spec.template;
    const admit = (pod) =>
      lab.request("POST", "/api/v1/namespaces/ironherd-system/pods?dryRun=All", { metadata: { name: "x" }, spec: pod });
    expect([(await admit(spec)).status, (await admit({ ...spec, securityContext: {} })).status]).toEqual([201, 403]);
    const may = (...words) => lab.kubectl(["auth", "can-i", `--as=${MANAGER}`, ...words]).catch(() => "no\n");
    expect(
      await Promise.all([
        may("patch", "machines"),
        may("create", "pods"),
        may("delete", "namespaces"),
        may("create", "clusterroles"),
      ]),
    ).toEqual(["yes\n", "no\n", "no\n", "no\n"]);
  });

  test("the manager serves probes, metrics and JSON logs, and v1beta1 clients change nothing by passing through", async () => {
    const user = operator();
    const running = await withWebhook(user);
    await declare(user, "plain");
    await expect.poll(() => phases("plain")).toEqual(["Running", "Running"]);
    await expect
      .poll(() => running.get("/metrics"))
      .toContain('ironherd_machines{namespace="plain",cluster="demo",phase="Running"} 2');
    expect(await running.get("/metrics")).toMatch(
      /ironherd_reconcile_total\{controller="machine",result="done"\} \d+[^]*ironherd_leader 1/,
    );
    expect(await running.get("/healthz")).toBe("ok\n");

    const [stored] = await items(`${CAPI("v1beta2")}/plain/machines`);
    const path = `${CAPI("v1beta1")}/plain/machines/${stored.metadata.name}`;
    await expect
      .poll(async () => (await lab.request("PATCH", path, { metadata: { labels: { seen: "yes" } } })).body)
      .toMatchObject({
        spec: { infrastructureRef: { apiVersion: "infrastructure.cluster.x-k8s.io/v1alpha1" } },
        status: { infrastructureReady: true },
      });
    expect((await items(`${CAPI("v1beta2")}/plain/machines`))[0]).toMatchObject({
      metadata: { generation: stored.metadata.generation },
      spec: stored.spec,
    });
    expect((await lab.request("PATCH", path, { spec: { providerID: "other" } })).body.message).toContain(
      "providerID cannot be changed",
    );
    expect(
      running.output.stderr
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
        .filter(({ level, warning }) => level === "error" || warning),
    ).toEqual([]);
  });

  test("the manager drives a Go provider's Machine from its template to its deletion, and serves it as v1beta1", async () => {
    const group = "infrastructure.cluster.x-k8s.io";
    const apply = (...objects) =>
      lab.kubectl(["apply", "-f", "-"], objects.map((object) => JSON.stringify(object)).join("\n"));
    const [machines, templates] = ["GoMachine", "GoMachineTemplate"].map((kind) => crdOf(group, kind));
    await apply(machines, templates);
    await lab.kubectl([
      "wait",
      "--for=condition=Established",
      ...[machines, templates].map((crd) => `crd/${crd.metadata.name}`),
    ]);
    await lab.request("POST", "/api/v1/namespaces", { metadata: { name: "go" } });
    const running = await withWebhook(operator());

    const object = (apiVersion, kind, spec) => ({
      apiVersion,
      kind,
      metadata: { namespace: "go", name: "demo" },
      spec,
    });
    const infrastructureRef = { apiGroup: group, kind: "GoMachineTemplate", name: "demo" };
    const template = { spec: { clusterName: "demo", bootstrap: { dataSecretName: "data" }, infrastructureRef } };
    await apply(
      object(`${group}/v1alpha1`, "GoMachineTemplate", { template: { spec: { size: "large" } } }),
      object("cluster.x-k8s.io/v1beta2", "Cluster", { paused: false }),
      object("cluster.x-k8s.io/v1beta2", "MachineDeployment", { clusterName: "demo", replicas: 1, template }),
    );
    const clones = `/apis/${group}/v1alpha1/namespaces/go/gomachines`;
    await expect
      .poll(async () => running.output.stderr.match(/.*is forbidden.*/)?.[0] ?? (await items(clones)).length)
      .not.toBe(0);
    expect(await items(clones)).toMatchObject([
      { metadata: { ownerReferences: [{ kind: "Machine" }] }, spec: { size: "large" } },
    ]);

    // From here on the test does what the provider's controller would.
    const { name } = (await items(clones))[0].metadata;
    const clone = `${clones}/${name}`;
    await lab.request("PATCH", clone, { metadata: { finalizers: [group] }, spec: { providerID: "go:///1" } });
    await lab.request("PATCH", `${clone}/status`, { status: { ready: true } });
    await expect.poll(() => phases("go")).toEqual(["Provisioned"]);
    expect((await lab.request("GET", `${CAPI("v1beta1")}/go/machines/${name}`)).body.spec).toMatchObject({
      providerID: "go:///1",
      infrastructureRef: { apiVersion: `${group}/v1alpha1`, kind: "GoMachine", namespace: "go", name },
    });

    await lab.request("DELETE", `${CAPI("v1beta2")}/go/clusters/demo`);
    await expect.poll(async () => (await items(clones))[0].metadata.deletionTimestamp).toBeDefined();
    expect(await phases("go")).toHaveLength(1);
    await lab.request("PATCH", clone, { metadata: { finalizers: null } });
    await expect.poll(() => items(`${CAPI("v1beta2")}/go/clusters`)).toEqual([]);
    expect([await phases("go"), await items(clones)]).toEqual([[], []]);
  });

  test("the manager can neither create nor delete an identity", async () => {
    const identity = JSON.stringify({
      apiVersion: "infrastructure.cluster.x-k8s.io/v1beta2",
      kind: "AWSClusterControllerIdentity",
      metadata: { name: "default" },
      spec: {},
    });
    const asManager = (verb) =>
      lab.kubectl([verb, `--as=${MANAGER}`, "--dry-run=server", "-f", "-"], identity).catch(String);
    await expect.poll(() => asManager("create")).toContain("Only an administrator");
    await lab.kubectl(["create", "-f", "-"], identity);
    onTestFinished(() => lab.kubectl(["delete", "-f", "-"], identity));
    expect(await asManager("delete")).toContain("Only an administrator");
  });

  test("IPAM providers find their kinds, in either version, and a claim has a status", async () => {
    const ipam = (version, plural) => `/apis/ipam.cluster.x-k8s.io/${version}/namespaces/default/${plural}`;
    const spec = { poolRef: { apiGroup: "ipam.cluster.x-k8s.io", kind: "InClusterIPPool", name: "pool" } };
    const status = { addressRef: { name: "a" } };
    await lab.request("POST", ipam("v1beta1", "ipaddressclaims"), {
      apiVersion: "ipam.cluster.x-k8s.io/v1beta1",
      kind: "IPAddressClaim",
      metadata: { name: "a" },
      spec,
    });
    onTestFinished(() => lab.request("DELETE", ipam("v1beta2", "ipaddressclaims/a")));
    await lab.request("PATCH", ipam("v1beta2", "ipaddressclaims/a/status"), { status });
    for (const version of ["v1beta1", "v1beta2"]) {
      expect(await items(ipam(version, "ipaddressclaims"))).toMatchObject([{ spec, status }]);
      expect(await items(ipam(version, "ipaddresses"))).toEqual([]);
    }
  });

  needs("shared")("upstream's AWS template", () => {
    test("is applied by kubectl through the webhook, and a second apply changes nothing", async () => {
      // The manager has another namespace, so that it converts and builds nothing.
      const user = operator();
      await manager(user, `--webhook-listen=127.0.0.1:${webhookPort}`, "--namespace=elsewhere");
      const env = {
        AWS_REGION: "us-east-1",
        AWS_SSH_KEY_NAME: "key",
        AWS_CONTROL_PLANE_MACHINE_TYPE: "t3.large",
        AWS_NODE_MACHINE_TYPE: "t3.large",
        KUBERNETES_VERSION: "v1.34.0",
      };
      const template = join(sharedFolder(), "upstream/templates/aws.yaml");
      const { stdout } = await user.run(["generate", "cluster", "old", "--from", template, "-n", "old"], { env });
      await lab.request("POST", "/api/v1/namespaces", { metadata: { name: "old" } });
      await lab.kubectl(["apply", "-f", "-"], stdout);
      expect(
        (await lab.kubectl(["apply", "-f", "-"], stdout)).split("\n").filter((line) => !/^$|unchanged$/.test(line)),
      ).toEqual([]);
      expect((await user.run(["plan", "-f", "-"], { input: stdout })).stderr).toBe("");
      expect((await user.ironherd("doctor", "-n", "old", "--without-provider=aws", "-o", "json")).stdout).not.toContain(
        '"failed"',
      );
      const [controlPlane] = await items(
        "/apis/controlplane.cluster.x-k8s.io/v1beta2/namespaces/old/kubeadmcontrolplanes",
      );
      expect(controlPlane.spec.machineTemplate.spec.infrastructureRef.apiGroup).toBe("infrastructure.cluster.x-k8s.io");
      await lab.kubectl(["delete", "-n", "old", "--wait=false", "-f", "-"], stdout);
    });
  });

  test("two managers split a fleet by watch-filter, and one for the whole fleet stands by", async () => {
    const user = operator();
    const filter = (value) => `cluster.x-k8s.io/watch-filter: ${value}`;
    await Promise.all([declare(user, "east", filter("east")), declare(user, "west", filter("west"))]);
    const east = await manager(user, "--watch-filter=east", `--webhook-listen=127.0.0.1:${webhookPort}`);
    await expect.poll(() => phases("east")).toEqual(["Running", "Running"]);
    expect(await phases("west")).toEqual([]);

    const [west, whole] = await Promise.all([manager(user, "--watch-filter=west"), manager(user)]);
    await expect.poll(() => phases("west")).toEqual(["Running", "Running"]);
    const shares = async (one) => [
      ...new Set((await one.get("/metrics")).match(/(?<=ironherd_machines\{namespace=")\w+|^ironherd_leader \d/gm)),
    ];
    expect(await Promise.all([east, west, whole].map(shares))).toEqual([
      ["ironherd_leader 1", "east"],
      ["ironherd_leader 1", "west"],
      ["ironherd_leader 0"],
    ]);
  });

  test("run refuses a Go controller that holds its lease, and stops when one starts", async () => {
    const user = operator();
    const name = "kubeadm-control-plane-manager-leader-election-capi";
    const spec = (at) => ({
      holderIdentity: "go",
      leaseDurationSeconds: 600,
      renewTime: new Date(at).toISOString().replace("Z", "000Z"),
    });
    await lab.request("POST", LEASES("default"), { metadata: { name }, spec: spec(Date.now()) });
    onTestFinished(() => lab.request("DELETE", `${LEASES("default")}/${name}`));
    const refusal = {
      code: 1,
      stderr: expect.stringMatching(
        /the Go controller of kubeadm holds the Lease default\/.*--without-provider kubeadm/,
      ),
    };
    expect(await user.run(["run"])).toMatchObject(refusal);

    await lab.request("PATCH", `${LEASES("default")}/${name}`, { spec: spec(0) });
    const running = await manager(user, "--namespace=elsewhere");
    await lab.request("PATCH", `${LEASES("default")}/${name}`, { spec: spec(Date.now()) });
    expect(await running.ended).toMatchObject(refusal);
  });

  test("doctor lists every field in use that Ironherd lacks, and the kinds that nothing here manages", async () => {
    const user = operator();
    await lab.request("POST", "/api/v1/namespaces", { metadata: { name: "gaps" } });
    for (const name of ["a", "b"])
      await lab.request("POST", `${CAPI("v1beta2")}/gaps/clusters`, {
        apiVersion: "cluster.x-k8s.io/v1beta2",
        kind: "Cluster",
        metadata: { name },
        spec: { paused: true, novel: 1 },
      });
    const [group, plural, kind] = ["ipam.cluster.x-k8s.io", "infobloxippools", "InfobloxIPPool"];
    const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
    await lab.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
      metadata: { name: `${plural}.${group}` },
      spec: { group, names: { plural, kind }, scope: "Namespaced", versions },
    });
    await lab.kubectl(["wait", "--for=condition=Established", `crd/${plural}.${group}`]);
    await lab.request("POST", `/apis/${group}/v1/namespaces/gaps/${plural}`, {
      apiVersion: `${group}/v1`,
      kind,
      metadata: { name: "p" },
    });
    const { code, stdout } = await user.run(["doctor", "-n", "gaps"]);
    expect([code, ...stdout.split("\n").filter((line) => !/^ok|^$/.test(line))]).toEqual([
      1,
      "FAILED   Cluster: spec.novel is not a known field; in gaps/a, gaps/b",
      expect.stringMatching(/^warning +InfobloxIPPool: no loaded provider has this kind.*gaps\/p$/),
      expect.stringMatching(/^warning +Cluster gaps\/a: Cluster a is paused: /),
      expect.stringMatching(/^warning +Cluster gaps\/b: Cluster b is paused: /),
    ]);
  });

  test.skipIf(!findOnPath("clusterctl"))(
    "clusterctl, where it is on PATH, describes and moves an installation's cluster",
    async () => {
      const user = operator();
      const other = await startKubernetes();
      onTestFinished(() => other.stop());
      await user.ironherd("install", ...SIMULATED, "--no-webhook", "--kubeconfig", other.kubeconfig);
      const source = await withWebhook(user);
      await declare(user, "theirs");
      await expect.poll(() => phases("theirs")).toEqual(["Running", "Running"]);
      const env = { ...user.environment, CLUSTERCTL_DISABLE_VERSIONCHECK: "true" };
      const clusterctl = async (...args) =>
        (await promisify(execFile)("clusterctl", [...args, "-n", "theirs", "--kubeconfig", lab.kubeconfig], { env }))
          .stdout;
      await expect
        .poll(() => clusterctl("describe", "cluster", "demo"), { interval: 1_000 })
        .toMatch(/Cluster\/demo +2\/2[^]*MachineDeployment/);

      const ids = async (at) =>
        (await at.request("GET", `${CAPI("v1beta2")}/theirs/machines`)).body.items.map(({ spec, status }) => [
          spec.providerID,
          status?.phase,
        ]);
      const before = await ids(lab);
      await startManager(other, user, SIMULATED, SIMULATED);
      await clusterctl("move", "--to-kubeconfig", other.kubeconfig);
      await expect.poll(() => ids(other)).toEqual(before);
      expect([await ids(lab), source.output.stderr.match(/"level":"error".*/g)]).toEqual([[], null]);
    },
  );
});
