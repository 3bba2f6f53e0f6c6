// `ironherd takeover` on a real API server and moto, with what the Go AWS provider leaves behind. No Go program runs.

import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { newAuthority, newServer } from "@ironherd/core/pki";
import { needs, startKubernetes, startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { deploymentOf, runDeployments } from "../../src/go-controllers/deployments.ts";
import { awsCluster, BRISK, isWrite } from "../support/aws.ts";
import { subnetsIn } from "../support/capa-layouts.ts";
import { buildAsCapa, callEc2 } from "../support/capa.ts";
import { newUser } from "../support/user.ts";

const INFRA = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces/default";
const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const OF_CORE = { "cluster.x-k8s.io/provider": "cluster-api" };
const GO = ["capa-controller-manager", "capi-controller-manager"];

/** Ironherd's CRDs, labelled as those of the Go providers. */
async function goCrds() {
  const { stdout } = await newUser().ironherd("install", "--print", "--crds-only", "-o", "json");
  const crds = JSON.parse(stdout).items.filter(({ metadata }) => /^aws|^\w+\.cluster\.x-k8s/.test(metadata.name));
  for (const { metadata } of crds) {
    delete metadata.labels["app.kubernetes.io/managed-by"];
    metadata.labels["cluster.x-k8s.io/provider"] = metadata.name.startsWith("aws")
      ? "infrastructure-aws"
      : "cluster-api";
  }
  return crds;
}

/** Serves a conversion webhook that renames `spec.old` to `spec.new`, and an admission webhook that allows all. */
async function goWebhooks() {
  const terms = { now: Date.now(), days: 1, algorithm: "ECDSA-P256" } as const;
  const authority = await newAuthority("test", terms);
  const { certificate: cert, key } = await newServer(authority, ["127.0.0.1"], terms);
  const hooks = { up: true, clientConfig: undefined };
  async function answer(incoming, outgoing) {
    const { request, ...review } = await json(incoming);
    const convertedObjects = request.objects?.map(({ spec, ...object }) => ({
      ...object,
      apiVersion: request.desiredAPIVersion,
      spec: { [request.desiredAPIVersion.endsWith("2") ? "new" : "old"]: spec.old ?? spec.new },
    }));
    const response = { uid: request.uid, allowed: true, result: { status: "Success" }, convertedObjects };
    outgoing.writeHead(hooks.up ? 200 : 503, { "content-type": "application/json" });
    outgoing.end(hooks.up ? JSON.stringify({ ...review, response }) : "");
  }
  const server = createServer({ cert, key }, (...exchange) => void answer(...exchange)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  hooks.clientConfig = { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(authority.certificate) };
  return hooks;
}

needs("kubernetes", "moto")("takeover", () => {
  let lab, moto, aws, infra;
  const create = (...items) =>
    lab.kubectl(["create", "-f", "-"], JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  const operator = () => newUser({ env: { ...aws.env, ...BRISK, KUBECONFIG: lab.kubeconfig } });
  const versionsOfAll = async () => (await lab.contents()).map((object) => JSON.stringify(object)).sort();

  beforeAll(async () => {
    [lab, moto] = await Promise.all([startKubernetes(), startMoto()]);
    aws = await startStrictAws(moto);
  });
  afterAll(() => Promise.all([lab.stop(), aws.stop(), moto.stop()]));

  /** A cluster with one machine, as the Go controllers leave it. */
  async function installGo() {
    const spec = { network: { subnets: subnetsIn("a", "a") }, controlPlaneLoadBalancer: { loadBalancerType: "nlb" } };
    const [crds, built] = await Promise.all([goCrds(), buildAsCapa(moto, { spec })]);
    await create(...crds, ...deploymentOf("cluster-api", "capi"), ...deploymentOf("infrastructure-aws", "capa"));
    await lab.kubectl(["wait", "--for=condition=Established", "crd", "--all"]);
    infra = built.infra;
    const launched = await built.launch({ name: "worker" });
    const network = { imageId: "ami-000000000000000a2", subnets: [{ id: infra.spec.network.subnets[1].resourceID }] };
    const { cluster, template, bootstrap, deployment } = awsCluster({ name: "demo", network, replicas: 1 });
    const metadata = { name: "worker", labels: { "cluster.x-k8s.io/cluster-name": "demo" } };
    const infrastructureRef = { apiGroup: "infrastructure.cluster.x-k8s.io", kind: "AWSMachine", name: "worker" };
    const { providerID } = launched.spec;
    const identity = {
      kind: "AWSClusterControllerIdentity",
      metadata: { name: "default" },
      spec: { allowedNamespaces: {} },
    };
    await create(
      cluster,
      bootstrap,
      { ...infra, status: undefined },
      { ...identity, apiVersion: infra.apiVersion },
      {
        ...deployment,
        kind: "Machine",
        metadata,
        spec: { ...deployment.spec.template.spec, infrastructureRef, providerID },
      },
      {
        ...template,
        kind: "AWSMachine",
        metadata: { ...metadata, ...launched.metadata },
        spec: { ...template.spec.template.spec, ...launched.spec },
      },
    );
    for (const [path, { status }] of [
      ["awsclusters/demo", infra],
      ["awsmachines/worker", launched],
    ]) {
      const conditions = status.conditions.map((one) => ({ ...one, reason: "Ready", message: "" }));
      const reply = await lab.request("PATCH", `${INFRA}/${path}/status`, { status: { ...status, conditions } });
      expect(reply).toMatchObject({ status: 200 });
    }
  }

  test("a dry run of a clean layout lists only tags, and changes nothing", async () => {
    await installGo();
    const before = await versionsOfAll();
    const { stdout } = await operator().ironherd("takeover", "--dry-run", "-o", "json");
    const { cloudWrites, objections } = JSON.parse(stdout);
    expect([objections, cloudWrites.filter(({ ownTags }) => !ownTags)]).toEqual([[], []]);
    const { Reservations } = await callEc2(moto, "DescribeInstances");
    for (const id of [infra.spec.network.vpc.id, Reservations[0].Instances[0].InstanceId])
      expect(cloudWrites).toContainEqual(expect.objectContaining({ detail: expect.stringContaining(id) }));
    expect(aws.calls.map(({ action }) => action).filter(isWrite)).toEqual([]);
    expect(await versionsOfAll()).toEqual(before);
  });

  test("a missing route or rule is listed, and the takeover refuses without --yes", async () => {
    const { routeTableId: RouteTableId } = infra.spec.network.subnets.find(({ isPublic }) => isPublic);
    await callEc2(moto, "DeleteRoute", { RouteTableId, DestinationCidrBlock: "0.0.0.0/0" });
    const GroupId = infra.status.networkStatus.securityGroups.node.id;
    const [{ IpPermissions }] = (await callEc2(moto, "DescribeSecurityGroups", { GroupIds: [GroupId] })).SecurityGroups;
    const kubelet = IpPermissions.filter(({ FromPort }) => FromPort === 10250);
    await callEc2(moto, "RevokeSecurityGroupIngress", { GroupId, IpPermissions: kubelet });

    const before = await versionsOfAll();
    const { code, stdout, stderr } = await operator().run(["takeover", "--crds-only"]);
    const others = stdout.split("Other cloud writes")[1];
    expect(others).toMatch(new RegExp(`CreateRoute .*${RouteTableId}`));
    expect(others).toMatch(new RegExp(`AuthorizeSecurityGroupIngress .*${GroupId}.*10250`));
    expect([code, stderr]).toEqual([1, expect.stringMatching(/without --yes.*\n.* would do more than add tags/)]);
    expect(aws.calls.map(({ action }) => action).filter(isWrite)).toEqual([]);
    expect(await versionsOfAll()).toEqual(before);
    expect(await lab.kubectl(["get", "configmaps", "-A", "-o", "name"])).not.toContain("ironherd");
  });

  test("with --yes it migrates stored objects and stops the Go side, and --undo waits for the user's manager", async () => {
    const hooks = await goWebhooks();
    const { clientConfig } = hooks;
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const versions = (stored) =>
      ["v1beta1", "v1beta2"].map((name) => ({ name, served: true, storage: name === stored, schema }));
    const [group, name] = ["ipam.cluster.x-k8s.io", "examples.ipam.cluster.x-k8s.io"];
    const conversion = { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig } };
    const rules = [{ apiGroups: ["cluster.x-k8s.io"], apiVersions: ["*"], operations: ["UPDATE"], resources: ["*"] }];
    await create(
      {
        apiVersion: "apiextensions.k8s.io/v1",
        kind: "CustomResourceDefinition",
        metadata: { name, labels: OF_CORE },
        spec: {
          group,
          scope: "Cluster",
          names: { kind: "Example", plural: "examples" },
          versions: versions("v1beta1"),
          conversion,
        },
      },
      {
        apiVersion: "admissionregistration.k8s.io/v1",
        kind: "ValidatingWebhookConfiguration",
        metadata: { name: "capi", labels: OF_CORE },
        webhooks: [
          { name: "all.cluster.x-k8s.io", clientConfig, rules, sideEffects: "None", admissionReviewVersions: ["v1"] },
        ],
      },
    );
    const examples = (version) => `/apis/${group}/${version}/examples`;
    const example = { apiVersion: `${group}/v1beta1`, kind: "Example", metadata: { name: "a" }, spec: { old: 7 } };
    await expect.poll(async () => (await lab.request("POST", examples("v1beta1"), example)).status).toBe(201);
    await lab.request("PATCH", `${CRDS}/${name}`, { spec: { versions: versions("v1beta2") } });
    const stored = async () => (await lab.contents()).find(({ kind }) => kind === "Example");
    expect(await stored()).toMatchObject(example);

    const container = () => {
      let state = "ready";
      hooks.up = true;
      return { state: () => state, stop: async () => ((state = "exited"), (hooks.up = false)) };
    };
    const pods = runDeployments(lab.request, Object.fromEntries(GO.map((one) => [one, container])));
    onTestFinished(() => pods.stop());
    await expect.poll(pods.running).toEqual(GO);
    const installed = async () => [
      (await lab.request("GET", `${CRDS}/${name}`)).body.spec,
      JSON.parse(await lab.kubectl(["get", "validatingwebhookconfiguration", "capi", "-o", "json"])).webhooks,
    ];
    const before = await installed();

    const user = operator();
    await user.ironherd("takeover", "--crds-only", "--yes", "--backup", "saved");
    expect(pods.running()).toEqual([]);
    expect(await stored()).toMatchObject({ apiVersion: `${group}/v1beta2`, spec: { new: 7 } });
    expect((await lab.request("GET", `${examples("v1beta2")}/a`)).body.spec).toEqual({ new: 7 });
    expect(readdirSync(join(user.home, "saved"), { recursive: true }).join()).toContain(
      "AWSMachine_default_worker.yaml",
    );

    // What the dry run listed is what the manager sends.
    const manager = user.start(["run"]);
    await expect
      .poll(() => aws.calls.map(({ action }) => action))
      .toEqual(expect.arrayContaining(["CreateRoute", "AuthorizeSecurityGroupIngress"]));

    const undo = user.start(["takeover", "--undo"]);
    await expect.poll(() => undo.output.stderr).toContain('stop any "ironherd run"');
    expect(pods.running()).toEqual([]);
    await manager.kill("SIGTERM");
    expect(await undo.ended).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("The Go controllers are back."),
    });
    expect([pods.running(), await installed()]).toEqual([GO, before]);
    await expect.poll(async () => (await lab.request("GET", `${examples("v1beta1")}/a`)).body.spec).toEqual({ old: 7 });
    expect((await user.ironherd("takeover", "--undo")).stdout).toContain("There is no takeover to undo.");
  });

  test("a manager stops, and does not start, while a takeover is unfinished or being undone", async () => {
    const user = operator();
    const manager = user.start(["run"]);
    await expect.poll(() => manager.output.stderr).toContain("leading");
    const metadata = { namespace: "kube-system", name: "ironherd-takeover" };
    await create({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { phase: "undoing" } });
    const refusal = { code: 1, stderr: expect.stringContaining('let "ironherd takeover --undo" finish') };
    expect([await manager.ended, await user.run(["run"])]).toMatchObject([refusal, refusal]);
  });
});

test("it needs a cluster, and to be told what will manage it", async () => {
  const user = newUser();
  expect(await Promise.all([user.run(["takeover"]), user.run(["takeover", "--dry-run"])])).toMatchObject([
    { code: 2, stderr: expect.stringContaining("--image, or --crds-only") },
    { code: 2, stderr: expect.stringContaining("name a cluster with --kubeconfig") },
  ]);
});
