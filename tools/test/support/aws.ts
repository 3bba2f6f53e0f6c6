import { gunzipSync } from "node:zlib";
import { askMotoInJson, sendToMoto } from "@ironherd/tools";
import { onTestFinished } from "vitest";

const INFRA = "infrastructure.cluster.x-k8s.io";

export const BOOTSTRAP_DATA = "#cloud-config\nruncmd: [join --token canary-5ecret]\n";

/** No launch limit and a short poll period, where the test is not about either. */
export const BRISK = {
  IRONHERD_AWS_LAUNCHES_PER_SECOND: "1000",
  IRONHERD_AWS_LAUNCH_BURST: "1000",
  IRONHERD_AWS_POLL_SECONDS: "0.5",
};

/** One pool, `<name>-workers`, in a network that someone else manages. Use `Object.values` for the manifest. */
export function awsCluster({ name, network, replicas, namespace = "default", kubeconfig = "", machine = {} }) {
  const metadata = (suffix = "") => ({ name: name + suffix, namespace });
  const secret = (suffix, value) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: metadata(suffix),
    stringData: { value },
  });
  return {
    cluster: {
      apiVersion: "cluster.x-k8s.io/v1beta2",
      kind: "Cluster",
      metadata: metadata(),
      spec: { infrastructureRef: { apiGroup: INFRA, kind: "AWSCluster", name } },
    },
    infra: {
      apiVersion: `${INFRA}/v1beta2`,
      kind: "AWSCluster",
      metadata: { ...metadata(), annotations: { "cluster.x-k8s.io/managed-by": "external" } },
      spec: { region: "us-east-1", controlPlaneEndpoint: { host: "127.0.0.1", port: 6443 } },
      status: { ready: true },
    },
    template: {
      apiVersion: `${INFRA}/v1beta2`,
      kind: "AWSMachineTemplate",
      metadata: metadata("-workers"),
      spec: {
        template: {
          spec: {
            instanceType: "t3.large",
            ami: { id: network.imageId },
            subnet: { id: network.subnets[0].id },
            cloudInit: { insecureSkipSecretsManager: true },
            ...machine,
          },
        },
      },
    },
    deployment: {
      apiVersion: "cluster.x-k8s.io/v1beta2",
      kind: "MachineDeployment",
      metadata: metadata("-workers"),
      spec: {
        clusterName: name,
        replicas,
        selector: {},
        template: {
          spec: {
            clusterName: name,
            bootstrap: { dataSecretName: `${name}-bootstrap` },
            infrastructureRef: { apiGroup: INFRA, kind: "AWSMachineTemplate", name: `${name}-workers` },
          },
        },
      },
    },
    bootstrap: secret("-bootstrap", BOOTSTRAP_DATA),
    ...(kubeconfig && { kubeconfig: secret("-kubeconfig", kubeconfig) }),
  };
}

/** The live instances in a network, whatever their tags say. */
export const instancesIn = (moto, network) => moto.instances({ name: "vpc-id", value: network.vpcId });

export const providerIDOf = (instance) => `aws:///${instance.Placement.AvailabilityZone}/${instance.InstanceId}`;

export const nodesOf = async (workload) => (await workload.request("GET", "/api/v1/nodes")).body.items;

/** Until the test ends, registers a Ready Node once for each instance in the network, as its kubelet would. */
export function playKubelets({ moto, aws, network, workload }) {
  const registered = new Set();
  const subnets = network.subnets.map(({ id }) => id);
  let playing = true;
  const register = (instance) =>
    workload.request("POST", "/api/v1/nodes", {
      metadata: { name: instance.InstanceId },
      spec: {
        providerID: providerIDOf(instance),
        taints: [{ key: "node.cluster.x-k8s.io/uninitialized", effect: "NoSchedule" }],
      },
      status: { conditions: [{ type: "Ready", status: "True" }] },
    });
  const ended = (async () => {
    while (playing) {
      // Listing is what costs moto the most, so it is done only while a launch has no Node.
      const launches = aws.calls.filter(
        ({ action, params }) => action === "RunInstances" && subnets.includes(params.get("SubnetId")),
      );
      const counts = new Map(launches.map(({ params }) => [params.get("ClientToken"), Number(params.get("MaxCount"))]));
      const awaited = [...counts.values()].reduce((total, count) => total + count, 0) > registered.size;
      for (const instance of awaited ? await instancesIn(moto, network) : []) {
        if (!registered.has(instance.InstanceId)) await register(instance);
        registered.add(instance.InstanceId);
      }
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
  })();
  onTestFinished(() => ((playing = false), ended));
}

export const isWrite = (action) => !/^(Describe|Get|List|Head|Assume|DryRun)/.test(action);

/** What a cloud-init boothook of ours would fetch, or the user data itself where it is none. */
export async function bootstrapDataBehind(moto, userData, launchIndex = 0) {
  const [, object] = /"s3:\/\/(.+?)"/.exec(userData) ?? [];
  if (object) return String(await sendToMoto(`${moto.url}/${object}`, "s3"));
  const [, encoded] = /b64decode\("(.+?)"\)/.exec(userData) ?? [];
  if (!encoded) return userData;
  const { names, members } = JSON.parse(atob(encoded));
  const chunks = names.map(async (name) => {
    const SecretId = name.replace("{}", members?.[launchIndex]);
    const { SecretBinary } = await askMotoInJson(moto.url, "secretsmanager", "GetSecretValue", { SecretId });
    return Buffer.from(SecretBinary, "base64");
  });
  return gunzipSync(Buffer.concat(await Promise.all(chunks))).toString();
}

/** One call for each instance that has been asked for, so a batch's call is repeated. */
export const launchesOf = (aws) =>
  aws.calls.flatMap((call) =>
    call.action === "RunInstances" ? Array(Number(call.params.get("MaxCount"))).fill(call) : [],
  );
