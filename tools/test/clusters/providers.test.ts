// Each shipped provider's own template, on machines that boot from the data that the provider has given its cloud.

import {
  addExternalNetwork,
  BRIDGE_ADDRESS,
  bridgeAws,
  bridgeBareMetal,
  bridgeOpenStack,
  listBalancers,
  listMachines,
  machineLab,
  newLabProject,
  startMoto,
  startOpenStackLab,
  startRedfish,
  startStrictAws,
  VERSIONS,
} from "@ironherd/tools";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { hostsOf, ISO } from "../../../packages/provider-baremetal/test/support/objects.ts";
import * as aws from "../support/aws.ts";
import * as openstack from "../support/openstack-lab.ts";
import { emptyLab, explainFailure, isReady, kubectlFor, MINUTES, patiently } from "../support/real-cluster.ts";
import { newUser } from "../support/user.ts";

const VERSION = VERSIONS[1];

/** Brings up a control-plane machine and workers, and runs a Pod on one of them. */
async function bringUp(template: string[], env, edit = (objects) => objects, workers = 1) {
  const user = newUser({ env: { ...env, POD_CIDR: "10.244.0.0/16" } });
  explainFailure();
  const sizes = ["--kubernetes-version", VERSION, "--worker-machine-count", String(workers)];
  const { stdout } = await user.ironherd("generate", "cluster", "demo", "-i", ...template, ...sizes);
  const manifest = edit(parseAllDocuments(stdout).map((document) => document.toJS()));
  await user.ironherd("up", "-f", user.save("demo.yaml", manifest), "--timeout", "6m");

  const kubectl = kubectlFor(user.save("kubeconfig", (await user.ironherd("kubeconfig", "demo")).stdout));
  const [machines, nodes] = [await user.list("machines"), await kubectl.list("nodes")];
  expect(machines.map(({ status }) => status.phase)).toEqual(Array(1 + workers).fill("Running"));
  expect(nodes.map((node) => [node.metadata.name, node.spec.providerID, isReady(node)]).sort()).toEqual(
    machines.map(({ spec, status }) => [status.nodeRef.name, spec.providerID, true]).sort(),
  );
  await patiently("a Pod to be accepted", () =>
    kubectl("run", "one", "--image=lab.test/busybox:1", "--", "sleep", "1d"),
  );
  await patiently("the Pod to run", async () => isReady(await kubectl.get("pod/one")));
  return { user, kubectl, machines, nodes, remove: () => user.ironherd("delete", "cluster", "demo", "--yes") };
}

/** The status of a finished boot, which is an error if any module of cloud-init has failed. */
const cloudInitOn = (machine) => machineLab("exec", machine, "cloud-init", "status", "--wait", "--long");

const expectEmptyLab = async () => expect([await listMachines(), await listBalancers()]).toEqual([[], []]);

describe("a control-plane machine and a worker boot, join and run a Pod", { timeout: 15 * MINUTES }, () => {
  // Asked for first, so that it comes after a bridge has stopped.
  beforeEach(() => onTestFinished(emptyLab));

  test.for([
    ["plain user data", { cloudInit: { insecureSkipSecretsManager: true } }],
    ["a batch of two, through Secrets Manager", { workers: 2 }],
    ["Secrets Manager, on images that run boothooks first", { boothooksFirst: true }],
  ])("on AWS, from %s", async ([, { cloudInit, boothooksFirst, workers = 1 }]) => {
    const moto = await startMoto();
    const [proxy, bridge] = [await startStrictAws(moto), await bridgeAws(moto, { boothooksFirst })];
    onTestFinished(() => bridge.stop().finally(() => Promise.all([proxy.stop(), moto.stop()])));
    for (const role of ["control-plane", "nodes"])
      await moto.createInstanceProfile(`${role}.cluster-api-provider-aws.sigs.k8s.io`);
    const before = await moto.holdings();

    // The workers wait for the same request.
    const limit = workers > 1 && { IRONHERD_AWS_LAUNCHES_PER_SECOND: "0.012", IRONHERD_AWS_LAUNCH_BURST: "1" };
    const edit = (objects) => {
      for (const { kind, spec } of objects) if (kind === "AWSMachineTemplate") spec.template.spec.cloudInit = cloudInit;
      return objects;
    };
    const { kubectl, nodes, remove } = await bringUp(["aws"], { ...proxy.env, ...aws.BRISK, ...limit }, edit, workers);
    const launches = proxy.calls.filter(({ action }) => action === "RunInstances");
    expect(launches.map(({ params }) => Number(params.get("MaxCount")))).toEqual([1, workers]);
    const instances = await moto.instances();
    expect(nodes.map(({ metadata, spec }) => [metadata.name, spec.providerID]).sort()).toEqual(
      instances.map((instance) => [instance.PrivateDnsName, aws.providerIDOf(instance)]).sort(),
    );
    expect(proxy.calls.filter(({ action }) => action === "CreateSecret")).toHaveLength(cloudInit ? 0 : 1 + workers);
    expect((await moto.holdings()).filter((line) => line.startsWith("Secrets"))).toEqual([]);
    for (const { InstanceId } of instances) {
      expect(await cloudInitOn(InstanceId)).toContain(
        boothooksFirst ? "DataSourceBoothooksFirst" : "DataSourceNoCloud",
      );
      const readable =
        "find /etc /run /var/lib/cloud /var/log -type f -perm -o=r ! -path '/run/containerd/*' -exec grep -ls 'kubeadm.k8s.io/v1beta4' {} +";
      expect(await machineLab("exec", InstanceId, "sh", "-c", `${readable}; true`)).toBe("");
    }

    // The secret is gone by now, so a machine must come back without it, and must not run kubeadm again.
    const [worker] = await kubectl.list("nodes", "-l", "!node-role.kubernetes.io/control-plane");
    const name = worker.spec.providerID.split("/").at(-1);
    for (const power of ["off", "on"]) await machineLab(power, name);
    expect(await cloudInitOn(name)).toContain("status: done");
    await patiently("the worker to come back", async () => {
      const node = await kubectl.get(`node/${worker.metadata.name}`);
      return node.status.nodeInfo.bootID !== worker.status.nodeInfo.bootID && isReady(node);
    });

    await remove();
    await bridge.stop();
    expect(await moto.holdings()).toEqual(before);
    await expectEmptyLab();
  });

  test("on bare metal, from the config drive, and Ironherd gives their Nodes the provider IDs", async () => {
    const redfish = await startRedfish({ systems: 2 });
    const bridge = bridgeBareMetal(redfish.servers, VERSION);
    onTestFinished(() => bridge.stop().finally(redfish.stop));
    const hosts = redfish.servers.map(({ id }) => id);

    const env = {
      IRONHERD_BAREMETAL_DATA_LISTEN: "127.0.0.1:0",
      IMAGE_URL: ISO,
      CONTROL_PLANE_ENDPOINT_HOST: BRIDGE_ADDRESS,
    };
    const { nodes, remove } = await bringUp(["baremetal"], env, (objects) => [
      ...hostsOf(redfish, { spec: { online: false } }),
      ...objects,
    ]);
    expect(nodes.map(({ spec }) => spec.providerID)).toEqual(
      hosts.map((host) => expect.stringContaining(`metal3://default/${host}/demo-`)),
    );
    for (const host of hosts) {
      expect(await cloudInitOn(host)).toContain("DataSourceConfigDrive");
      expect(await machineLab("exec", host, "cat", "/var/lib/kubelet/kubeadm-flags.env")).not.toContain("provider-id");
    }

    await remove();
    await bridge.stop();
    expect(await listMachines()).toMatchObject(hosts.map((name) => ({ name, on: false })));
  });

  test("on OpenStack, from their servers' user data", async () => {
    const cloud = await startOpenStackLab();
    const project = await newLabProject(cloud.folder);
    const bridge = bridgeOpenStack(project, VERSION);
    onTestFinished(() => bridge.stop().finally(() => Promise.all([project.stop(), cloud.stop()])));
    const env = {
      ...project.variables,
      ...openstack.BRISK,
      OPENSTACK_EXTERNAL_NETWORK_ID: await addExternalNetwork(project),
    };

    const { nodes, remove } = await bringUp(["openstack", "--flavor", "without-lb"], env);
    const { servers } = await project.api("GET", "compute/v2.1/servers");
    expect(nodes.map(({ metadata, spec }) => [metadata.name, spec.providerID]).sort()).toEqual(
      servers.map(({ name, id }) => [name, `openstack:///${id}`]).sort(),
    );
    for (const { id } of servers) expect(await cloudInitOn(id)).toContain("DataSourceConfigDrive");

    await remove();
    await bridge.stop();
    await expectEmptyLab();
  });
});
