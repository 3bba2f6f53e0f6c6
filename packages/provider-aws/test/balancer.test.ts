import { readFileSync } from "node:fs";
import { Machine } from "@ironherd/core";
import { AWSCluster, AWSMachine } from "@ironherd/provider-aws";
import kubeadm, { KubeadmControlPlane } from "@ironherd/provider-kubeadm";
import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { callElb, membersOf } from "../../../tools/test/support/capa.ts";
import { INFRA, managedCluster, sharedAccount, zones } from "./support/account.ts";

const { Statement } = JSON.parse(readFileSync(new URL("../assets/iam-policy.json", import.meta.url), "utf8"));
const ESSENTIAL_ACTIONS = Statement.filter(({ Sid }) => Sid !== "DoctorAndOrphans").flatMap(({ Action }) => Action);

needs("moto")("the API server's load balancer", () => {
  const open = sharedAccount();

  async function fresh(options?) {
    const account = await open({ speed: 20, ...options });
    await account.freeBalancerNames();
    account.aws.allowOnly(ESSENTIAL_ACTIONS);
    return account;
  }

  test("is made so that the Go provider can take it back, and drains an unhealthy target", async () => {
    const account = await fresh();
    const namespace = "a-namespace-with-a-long-name";
    const controlPlaneLoadBalancer = { additionalListeners: [{ port: 22623 }] };
    const manifest = managedCluster({ ...zones(1), controlPlaneLoadBalancer }, { namespace, machines: false });
    manifest.cluster.spec.clusterNetwork = { apiServerPort: 443 };
    await account.declare(manifest);
    account.manage();
    const { spec, status } = await account.built(0, namespace);
    const { name } = status.networkStatus.apiServerElb;
    expect.soft(spec.controlPlaneLoadBalancer).toMatchObject({ name, loadBalancerType: "nlb" });
    expect(await account.declare(manifest)).toEqual(["unchanged", "unchanged"]);

    const groups = await callElb(account.moto, "elbv2", "DescribeTargetGroups");
    expect.soft(groups("TargetGroupName").sort().join()).toMatch(/^additional-listener-[\w-]+,apiserver-target-/);
    expect.soft([spec.controlPlaneEndpoint.port, groups("Port").sort()]).toEqual([443, ["22623", "6443"]]);
    const attributes = async () => {
      const TargetGroupArn = groups("TargetGroupArn")[0];
      const reply = await callElb(account.moto, "elbv2", "DescribeTargetGroupAttributes", { TargetGroupArn });
      return Object.fromEntries(reply("Key").map((key, index) => [key, reply("Value")[index]]));
    };
    expect.soft(await attributes()).toMatchObject({
      "preserve_client_ip.enabled": "false",
      "target_health_state.unhealthy.connection_termination.enabled": "false",
      "target_health_state.unhealthy.draining_interval_seconds": "300",
    });
    const opened = account.sent("AuthorizeSecurityGroupIngress").map(String).join();
    expect(opened).not.toMatch(/ToPort=22623&IpPermissions\.\d+\.IpRanges/);

    manifest.infra.spec.controlPlaneLoadBalancer.preserveClientIP = true;
    await account.declare(manifest);
    await expect.poll(attributes).toMatchObject({ "preserve_client_ip.enabled": "true" });
  });

  test.for(["nlb", "classic"])(
    "(%s) forwards to kubeadm's bindPort, and reports a later change to it",
    async (type) => {
      const account = await fresh({ providers: [{ ...kubeadm, controlPlane: undefined }] });
      const spec = { ...zones(1), controlPlaneLoadBalancer: { loadBalancerType: type } };
      const { cluster, infra, template } = managedCluster(spec);
      const apiGroup = "controlplane.cluster.x-k8s.io";
      cluster.spec.controlPlaneRef = { apiGroup, kind: "KubeadmControlPlane", name: "demo" };
      const bindingTo = (bindPort) => ({
        kubeadmConfigSpec: { initConfiguration: { localAPIEndpoint: { bindPort } } },
      });
      const machineTemplate = {
        spec: { infrastructureRef: { apiGroup: INFRA, kind: "AWSMachineTemplate", name: template.metadata.name } },
      };
      await account.apply(cluster, infra, template, {
        apiVersion: `${apiGroup}/v1beta2`,
        kind: "KubeadmControlPlane",
        metadata: cluster.metadata,
        spec: { version: "v1.34.0", machineTemplate, ...bindingTo(8443) },
      });
      account.manage();
      await account.built();
      const made = [...account.sent("CreateLoadBalancer"), ...account.sent("CreateTargetGroup")].at(-1);
      expect(made.get("Port") ?? made.get("Listeners.member.1.InstancePort")).toBe("8443");
      expect(await account.rules("controlplane")).toContain("8443 from apiserver-lb");

      await account.patch(KubeadmControlPlane, "demo", { spec: bindingTo(9443) });
      // In place of the next drift check.
      await account.patch(AWSCluster, "demo", { spec: { sshKeyName: "" } });
      await expect
        .poll(async () => (await account.ready()).message ?? "")
        .toMatch(/bindPort is 9443, but .* forwards to 8443/);
    },
  );

  test("of the user's own, without the cluster's security group, is admitted from the VPC", async () => {
    const account = await fresh();
    const { vpcId, subnets } = await account.moto.createNetwork();
    await callElb(account.moto, "elbv2", "CreateLoadBalancer", {
      Name: "own",
      Type: "network",
      Subnets: [subnets[0].id],
    });
    const network = { vpc: { id: vpcId }, subnets: [{ id: subnets[0].id }] };
    const controlPlaneLoadBalancer = { name: "own", loadBalancerType: "nlb" };
    await account.declare(managedCluster({ network, controlPlaneLoadBalancer }, { machines: false }));
    account.manage();
    await account.built();
    const byAddress = async () => (await account.rules("controlplane")).filter((rule) => rule.includes("/"));
    expect(await byAddress()).toEqual(["6443 from 10.0.0.0/16"]);
    await account.patch(AWSCluster, "demo", { spec: { controlPlaneLoadBalancer: { preserveClientIP: true } } });
    await expect.poll(byAddress).toEqual(["6443 from 0.0.0.0/0"]);
  });

  test("has a secondary one of the other scheme, with the same members, and both are deleted", async () => {
    const account = await fresh();
    const before = await account.moto.holdings();
    const secondaryControlPlaneLoadBalancer = { name: "inside", scheme: "internal" };
    await account.declare(managedCluster({ ...zones(1), secondaryControlPlaneLoadBalancer }));
    account.manage();
    const { spec, status } = await account.built(2);
    const { apiServerElb, secondaryAPIServerELB } = status.networkStatus;
    const schemes = account.sent("CreateLoadBalancer").map((made) => [made.get("Name"), made.get("Scheme")]);
    expect(Object.fromEntries(schemes)).toEqual({ [apiServerElb.name]: "internet-facing", inside: "internal" });
    expect(spec.controlPlaneEndpoint.host).toBe(apiServerElb.dnsName);
    const members = [(await account.get(AWSMachine, "head")).spec.instanceID];
    await expect.poll(account.members).toEqual(members);
    await expect.poll(() => membersOf(account.moto, secondaryAPIServerELB)).toEqual(members);
    await account.destroy();
    expect(await account.moto.holdings()).toEqual(before);
  });

  test("loses a member as soon as its instance stops or its Machine is being deleted", async () => {
    const account = await fresh({ speed: 60 });
    const { cluster, infra, bootstrap } = managedCluster(zones(1));
    const annotations = { "pre-terminate.delete.hook.machine.cluster.x-k8s.io/hold": "" };
    await account.apply(cluster, infra, bootstrap, ...account.controlPlaneMachine("held", { annotations }));
    account.manage();
    await account.built(1);
    const InstanceIds = [(await account.get(AWSMachine, "held")).spec.instanceID];
    await account.ec2("StopInstances", { InstanceIds });
    await expect.poll(account.members).toEqual([]);
    await account.ec2("StartInstances", { InstanceIds });
    await expect.poll(account.members).toEqual(InstanceIds);

    await account.delete(Machine, "held");
    await expect.poll(account.members).toEqual([]);
    await account.patch(AWSCluster, "demo", { spec: { bastion: { enabled: true } } });
    await expect.poll(async () => (await account.infra()).status.bastion?.id).toBeDefined();
    expect([await account.members(), account.sent("TerminateInstances")]).toEqual([[], []]);
  });
});
