// Cluster API's real manager makes a fleet, Ironherd takes it over, and hands it back. The test plays the AWS provider.

import { RunInstancesCommand } from "@aws-sdk/client-ec2";
import { eventually, inSandbox, needs, startKubernetes, startMoto, startStrictAws } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { runDeployments } from "../../src/go-controllers/deployments.ts";
import { ironherdContainer } from "../../src/go-controllers/ironherd.ts";
import { installGoManagers, obstacleToGoManagers } from "../../src/go-controllers/managers.ts";
import { awsCluster, BRISK, instancesIn, providerIDOf } from "../support/aws.ts";
import { newUser, toYaml } from "../support/user.ts";

const obstacle = obstacleToGoManagers(["cluster-api"]);

const AWS_PLURALS = ["awsclusters", "awsmachines", "awsmachinetemplates"];
const MACHINES = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machines";
const AWS_MACHINES = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces/default/awsmachines";

needs(
  "kubernetes",
  "moto",
  "shared",
)("with the Go controllers", () => {
  test.skipIf(obstacle)(
    `a fleet and its CRDs are taken over and handed back with no instance replaced${obstacle ? ` (skipped. ${obstacle})` : ""}`,
    { timeout: 600_000 },
    async () => {
      const [lab, moto, sandbox] = await Promise.all([
        startKubernetes(),
        startMoto(),
        inSandbox("go", async (made) => made),
      ]);
      const [aws, network] = await Promise.all([startStrictAws(moto), moto.createNetwork()]);
      onTestFinished(() => Promise.all([lab.stop(), aws.stop(), moto.stop(), sandbox.close()]));
      const user = newUser({ env: { ...aws.env, ...BRISK, KUBECONFIG: lab.kubeconfig } });
      await lab.installUpstreamCrds(AWS_PLURALS.map((plural) => `infrastructure.cluster.x-k8s.io_${plural}`));
      const awsCrds = AWS_PLURALS.map((plural) => `${plural}.infrastructure.cluster.x-k8s.io`);
      await lab.kubectl(["label", "crd", "--overwrite", ...awsCrds, "cluster.x-k8s.io/v1beta1=v1beta2"]);
      const pods = runDeployments(lab.request, {
        ...(await installGoManagers(lab, sandbox, ["cluster-api"])),
        ironherd: ironherdContainer(lab, sandbox, user.environment),
      });
      onTestFinished(() => pods.stop());
      const items = async (path) => (await lab.request("GET", path)).body.items;

      const {
        infra: { status, ...infra },
        ...rest
      } = awsCluster({ name: "demo", network, replicas: 3, kubeconfig: lab.kubeconfigFor("tenant") });
      for (const secret of [rest.bootstrap, rest.kubeconfig])
        secret.metadata.labels = { "cluster.x-k8s.io/cluster-name": "demo" };
      await eventually("the Go webhooks to accept the cluster", () =>
        lab.kubectl(["apply", "-f", "-"], toYaml([infra, ...Object.values(rest)])),
      );
      await lab.kubectl([
        "patch",
        "awscluster",
        "demo",
        "--subresource=status",
        "--type=merge",
        "-p",
        JSON.stringify({ status }),
      ]);

      await expect.poll(() => items(AWS_MACHINES)).toHaveLength(3);
      for (const {
        metadata: { name },
      } of await items(AWS_MACHINES)) {
        const Tags = [
          { Key: "Name", Value: name },
          { Key: "sigs.k8s.io/cluster-api-provider-aws/cluster/demo", Value: "owned" },
          { Key: "sigs.k8s.io/cluster-api-provider-aws/role", Value: "node" },
          { Key: "kubernetes.io/cluster/demo", Value: "owned" },
          { Key: "MachineName", Value: `default/${name}` },
        ];
        const request = {
          ImageId: network.imageId,
          SubnetId: network.subnets[0].id,
          MinCount: 1,
          MaxCount: 1,
          TagSpecifications: [{ ResourceType: "instance", Tags }],
        };
        const {
          Instances: [instance],
        } = await moto.ec2.send(new RunInstancesCommand(request));
        const providerID = providerIDOf(instance);
        await lab.request("PATCH", `${AWS_MACHINES}/${name}`, {
          metadata: { finalizers: ["awsmachine.infrastructure.cluster.x-k8s.io"] },
          spec: { providerID },
        });
        await lab.request("PATCH", `${AWS_MACHINES}/${name}/status`, { status: { ready: true } });
        await lab.request("POST", "/api/v1/nodes", {
          metadata: { name },
          spec: { providerID },
          status: { conditions: [{ type: "Ready", status: "True" }] },
        });
      }
      const fleet = async () =>
        (await items(MACHINES)).map(({ metadata, spec }) => `${metadata.name} ${spec.providerID}`);
      const instances = async () => (await instancesIn(moto, network)).map(providerIDOf).sort();
      await expect.poll(async () => (await fleet()).filter((line) => line.includes("aws:///"))).toHaveLength(3);
      const [made, launched] = [await fleet(), await instances()];
      const asV1beta1 = () => items(MACHINES.replace("v1beta2", "v1beta1"));
      const upstream = async () =>
        JSON.parse(await lab.kubectl(["get", "crd", "machines.cluster.x-k8s.io", "-o", "json"])).spec;
      const before = await upstream();

      const converting = ["--take-over-crds", "--webhook-url", "https://127.0.0.1:9443/"];
      await user.ironherd("takeover", "--image", "ironherd:test", ...converting);
      expect(pods.running()).toEqual(["ironherd"]);
      await expect.poll(asV1beta1).toHaveLength(3);
      await user.ironherd("rollout", "status", "md/demo-workers");
      expect([await fleet(), await instances()]).toEqual([made, launched]);
      await user.ironherd("scale", "md/demo-workers", "--replicas=4");
      const grown = await fleet();
      expect([grown.length, (await instances()).length]).toEqual([4, 4]);
      expect(grown).toEqual(expect.arrayContaining(made));

      await user.ironherd("takeover", "--undo");
      expect([pods.running(), await upstream()]).toEqual([["capi-controller-manager"], before]);
      await expect.poll(asV1beta1).toHaveLength(4);
      await lab.kubectl(["scale", "md/demo-workers", "--replicas=5"]);
      await expect.poll(fleet).toHaveLength(5);
      expect(await fleet()).toEqual(expect.arrayContaining(grown));
      expect(await items(MACHINES.replace("machines", "machinesets"))).toHaveLength(1);
      expect((await items(MACHINES)).filter(({ metadata }) => metadata.deletionTimestamp)).toEqual([]);
      expect(aws.calls.filter(({ action }) => action === "TerminateInstances")).toEqual([]);
    },
  );
});
