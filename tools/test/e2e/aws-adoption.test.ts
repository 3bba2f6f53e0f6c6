// Each layout of the Go AWS provider, under its IAM actions. One API server is both the store and the workload cluster.

import { eventually, needs, startKubernetes, startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { playMachines } from "../support/aws-machines.ts";
import { BRISK, isWrite } from "../support/aws.ts";
import { buildLayout, CAPA_ACTIONS, CAPA_LAYOUTS } from "../support/capa-layouts.ts";
import { membersOf } from "../support/capa.ts";
import { object } from "../support/kubeadm.ts";
import { newUser, toYaml } from "../support/user.ts";

const [INFRA, CONTROL_PLANE] = ["infrastructure", "controlplane"].map((name) => `${name}.cluster.x-k8s.io`);
const TAGGING = ["AddTags", "CreateTags"];

function manifestOf({ infra, apiServerPort }, kubeconfig) {
  const ref = (apiGroup, kind) => ({ apiGroup, kind, name: "demo" });
  const machine = { instanceType: "t3.large", ami: { id: "ami-000000000000000a2" }, iamInstanceProfile: "machines" };
  return [
    { ...infra, status: undefined },
    object(infra.apiVersion, "AWSMachineTemplate", "demo", { spec: { template: { spec: machine } } }),
    object("v1", "Secret", "demo-kubeconfig", { stringData: { value: kubeconfig } }),
    object(`${CONTROL_PLANE}/v1beta2`, "KubeadmControlPlane", "demo", {
      spec: { version: "v1.34.0", machineTemplate: { spec: { infrastructureRef: ref(INFRA, "AWSMachineTemplate") } } },
    }),
    object("cluster.x-k8s.io/v1beta2", "Cluster", "demo", {
      spec: {
        clusterNetwork: apiServerPort && { apiServerPort },
        infrastructureRef: ref(INFRA, "AWSCluster"),
        controlPlaneRef: ref(CONTROL_PLANE, "KubeadmControlPlane"),
      },
    }),
  ];
}

needs(
  "kubernetes",
  "kubeadm",
  "moto",
)("a cluster of the Go AWS provider's", () => {
  let moto, lab;
  beforeAll(async () => {
    [moto, lab] = await Promise.all([startMoto(), startKubernetes()]);
    await moto.createInstanceProfile("machines");
  });
  afterAll(() => Promise.all([moto?.stop(), lab?.stop()]));

  const get = async (...what) => JSON.parse(await lab.kubectl(["get", ...what, "-o", "json"]));

  /** Writes an object's spec and status as that provider would. */
  async function record(namespace, title, { metadata, spec, status }) {
    const patch = (body, ...more) =>
      lab.kubectl(["patch", "-n", namespace, title, "--type=merge", "-p", JSON.stringify(body), ...more]);
    const conditions = status.conditions.map((one) => ({ ...one, reason: "Ready", message: "" }));
    await patch({ metadata, spec });
    await patch({ status: { ...status, conditions } }, "--subresource=status");
  }

  test.for(Object.keys(CAPA_LAYOUTS).map((layout, index) => [layout, `n${index}`]))(
    "with %s gets only tags, has its control plane rolled, and is deleted without a trace",
    async ([layout, namespace]) => {
      const aws = await startStrictAws(moto);
      onTestFinished(() => aws.stop());
      aws.allowOnly(CAPA_ACTIONS);
      const env = { ...aws.env, ...BRISK, IRONHERD_AWS_SETTLE_SECONDS: "1", KUBECONFIG: lab.kubeconfig };
      const user = newUser({ env, flags: ["-n", namespace] });
      await user.ironherd("install", "--crds-only");
      await lab.kubectl(["create", "namespace", namespace]);
      const servers = playMachines({ moto, aws, lab });

      // Here the test is the AWS provider, beside a manager that has none.
      const built = await buildLayout(moto, layout, { namespace });
      await lab.kubectl(["create", "-n", namespace, "-f", "-"], toYaml(manifestOf(built, lab.kubeconfigFor("tenant"))));
      await record(namespace, "awscluster/demo", built.infra);
      const withoutAws = user.start(["run", "--without-provider", "aws"]);
      const machine = async () => (await get("machines", "-n", namespace)).items[0];
      const data = await eventually("bootstrap data", async () => (await machine())?.spec.bootstrap.dataSecretName);
      const { name } = (await machine()).spec.infrastructureRef;
      const launched = await built.launch({ name, controlPlane: true });
      const { instanceID, providerID } = launched.spec;
      await record(namespace, `awsmachine/${name}`, launched);
      await servers.boot(instanceID, providerID, atob((await get("secret", data, "-n", namespace)).data.value));
      await expect.poll(async () => (await machine()).status.phase).toBe("Running");
      await withoutAws.kill("SIGTERM");
      expect(aws.calls).toEqual([]);

      user.start(["run"]);
      const reasons = async () =>
        (await get("awsclusters,awsmachines", "-n", namespace)).items.map(({ status }) => {
          const { reason, message } = status.conditions.find(({ type }) => type === "Ready");
          return message || reason;
        });
      await expect.poll(reasons, { interval: 200 }).toEqual(["Provisioned", "InstanceRunning"]);
      const writes = new Set(aws.calls.map(({ action }) => action).filter(isWrite));
      expect([...writes].sort((a, b) => a.localeCompare(b))).toEqual(TAGGING);

      await user.ironherd("rollout", "restart", "kubeadmcontrolplane/demo");
      await user.ironherd("rollout", "status", "kubeadmcontrolplane/demo", "--timeout=120s");
      const instances = (await moto.instances()).map(({ InstanceId }) => InstanceId);
      expect([instances.length, instances.includes(instanceID), servers.failure()]).toEqual([1, false, undefined]);
      expect(await membersOf(moto, built.infra.status.networkStatus.apiServerElb)).toEqual(instances);
      expect(await servers.memberNames()).toEqual(instances);

      await servers.stop();
      await user.ironherd("delete", "cluster", "demo", "--yes", "--timeout=120s");
      expect(await moto.holdings()).toEqual(built.before);
    },
  );
});
