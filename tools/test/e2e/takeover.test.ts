// Cluster API's real manager makes a fleet, Ironherd takes it over, and hands it back. The test plays the AWS provider.

import { networkInterfaces } from "node:os";
import { RunInstancesCommand } from "@aws-sdk/client-ec2";
import { newAuthority, newServer } from "@ironherd/core/pki";
import { findOnPath, inSandbox, needs, startKubernetes, startMoto, startStrictAws } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { awsCluster, BRISK, instancesIn, providerIDOf } from "../support/aws.ts";
import { startManager } from "../support/manager.ts";
import { newUser, toYaml } from "../support/user.ts";

const program = findOnPath("capi-manager");
/** Its webhook server listens on every address, and no flag changes that. */
const isolated = Object.values(networkInterfaces())
  .flat()
  .every(({ internal }) => internal);

const CRDS = [
  ...["clusters", "machines", "machinesets", "machinedeployments", "machinehealthchecks", "machinedrainrules"].map(
    (plural) => `cluster.x-k8s.io_${plural}`,
  ),
  ...["clusterresourcesets", "clusterresourcesetbindings"].map((plural) => `addons.cluster.x-k8s.io_${plural}`),
  ...["awsclusters", "awsmachines", "awsmachinetemplates"].map((plural) => `infrastructure.cluster.x-k8s.io_${plural}`),
];
const MACHINES = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machines";
const AWS_MACHINES = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/namespaces/default/awsmachines";

const startGoManager = (lab) =>
  inSandbox("capi", async (sandbox) => {
    const terms = { now: Date.now(), days: 1, algorithm: "ECDSA-P256" };
    const { certificate, key } = await newServer(await newAuthority("test", terms), ["127.0.0.1"], terms);
    await Promise.all([sandbox.write("tls.crt", certificate), sandbox.write("tls.key", key)]);
    await sandbox.start({
      program,
      args: [
        `--kubeconfig=${lab.kubeconfig}`,
        `--webhook-cert-dir=${sandbox.path("")}`,
        "--health-addr=127.0.0.1:0",
        "--diagnostics-address=0",
        "--leader-elect=false",
        "--feature-gates=MachinePool=false",
        "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
      ],
      ready: /Starting workers/,
    });
    onTestFinished(() => sandbox.close());
    return sandbox;
  });

needs(
  "kubernetes",
  "moto",
  "shared",
)("with the Go controllers", () => {
  test.skipIf(!program || !isolated)(
    "a fleet is taken over and handed back with no instance replaced (needs capi-manager on PATH, and a network namespace with only loopback)",
    async () => {
      const [lab, moto] = await Promise.all([startKubernetes(), startMoto()]);
      const [aws, network] = await Promise.all([startStrictAws(moto), moto.createNetwork()]);
      onTestFinished(() => Promise.all([lab.stop(), aws.stop(), moto.stop()]));
      await lab.installUpstreamCrds(CRDS);
      await lab.kubectl([
        "label",
        "crd",
        "--overwrite",
        ...CRDS.slice(-3).map((name) => name.split("_").reverse().join(".")),
        "cluster.x-k8s.io/v1beta1=v1beta2",
      ]);
      const items = async (path) => (await lab.request("GET", path)).body.items;

      // With no admission webhook, the manifest spells out what that would add.
      const {
        infra: { status, ...infra },
        deployment,
        ...rest
      } = awsCluster({ name: "demo", network, replicas: 3, kubeconfig: lab.kubeconfigFor("tenant") });
      const labels = { "cluster.x-k8s.io/cluster-name": "demo", "cluster.x-k8s.io/deployment-name": "demo-workers" };
      Object.assign(deployment.spec, {
        selector: { matchLabels: labels },
        rollout: { strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } },
      });
      deployment.spec.template.metadata = { labels };
      for (const secret of [rest.bootstrap, rest.kubeconfig])
        secret.metadata.labels = { "cluster.x-k8s.io/cluster-name": "demo" };
      await lab.kubectl(["apply", "-f", "-"], toYaml([infra, deployment, ...Object.values(rest)]));
      await lab.kubectl([
        "patch",
        "awscluster",
        "demo",
        "--subresource=status",
        "--type=merge",
        "-p",
        JSON.stringify({ status }),
      ]);

      let go = await startGoManager(lab);
      await expect.poll(() => items(AWS_MACHINES)).toHaveLength(3);
      for (const {
        metadata: { name },
      } of await items(AWS_MACHINES)) {
        const Tags = [
          { Key: "Name", Value: name },
          { Key: "sigs.k8s.io/cluster-api-provider-aws/cluster/demo", Value: "owned" },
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
      await go.close();

      const user = newUser({ env: { ...aws.env, ...BRISK, KUBECONFIG: lab.kubeconfig } });
      expect((await user.run(["doctor"])).stdout).toContain("every kind and field in use is implemented");
      await user.ironherd("install", "--crds-only");
      const ours = await startManager(lab, user);
      await user.ironherd("rollout", "status", "md/demo-workers");
      expect([await fleet(), await instances()]).toEqual([made, launched]);
      await user.ironherd("scale", "md/demo-workers", "--replicas=4");
      const grown = await fleet();
      expect([grown.length, (await instances()).length]).toEqual([4, 4]);
      expect(grown).toEqual(expect.arrayContaining(made));
      await ours.kill("SIGTERM");

      go = await startGoManager(lab);
      await lab.kubectl(["scale", "md/demo-workers", "--replicas=5"]);
      await expect.poll(fleet).toHaveLength(5);
      expect(await fleet()).toEqual(expect.arrayContaining(grown));
      expect(await items(MACHINES.replace("machines", "machinesets"))).toHaveLength(1);
      expect((await items(MACHINES)).filter(({ metadata }) => metadata.deletionTimestamp)).toEqual([]);
      expect(aws.calls.filter(({ action }) => action === "TerminateInstances")).toEqual([]);
    },
  );
});
