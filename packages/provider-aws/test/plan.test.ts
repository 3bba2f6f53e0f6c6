import * as core from "@ironherd/core";
import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { sourceOf } from "../../core/test/support/fleet.ts";
import { managedCluster, sharedAccount, zones } from "./support/account.ts";

/** What each request makes or removes. Requests that only complete one of these are left out. */
const EFFECTS = {
  CreateVpc: "create VPC",
  AssociateVpcCidrBlock: "create VPC block",
  CreateSubnet: "create subnet",
  CreateRouteTable: "create route table",
  CreateInternetGateway: "create internet gateway",
  AllocateAddress: "create Elastic IP",
  CreateNatGateway: "create NAT gateway",
  CreateSecurityGroup: "create security group",
  AuthorizeSecurityGroupIngress: "create firewall rule",
  RevokeSecurityGroupIngress: "delete firewall rule",
  CreateLoadBalancer: "create load balancer",
  SetSubnets: "update load balancer",
  ModifyLoadBalancerAttributes: "update load balancer",
  CreateListener: "create listener",
  ModifyTargetGroup: "update listener",
  DeleteListener: "delete listener",
  RunInstances: "create bastion",
  TerminateInstances: "delete bastion",
  CreateBucket: "create bucket",
};
const COMPLETIONS =
  /^(ModifyVpcAttribute|ModifySubnetAttribute|Attach|CreateRoute$|AssociateRouteTable|\w+TargetGroup(Attributes)?$|AddTags|CreateTags|PutBucket)/;

const effectsOf = (calls) =>
  calls.flatMap(({ action, params }) => {
    const rules = [...params.keys()].filter((key) => key.endsWith("IpProtocol")).length;
    return EFFECTS[action]
      ? Array(rules || 1).fill(EFFECTS[action])
      : COMPLETIONS.test(action) || /^(Describe|Get|Head|List)/.test(action)
        ? []
        : [action];
  });

const subnetsIn = (zone, third) =>
  [true, false].map((isPublic) => ({
    id: `${zone}-${isPublic}`,
    availabilityZone: `us-east-1${zone}`,
    cidrBlock: `10.0.${third + Number(isPublic)}.0/24`,
    isPublic,
  }));
const rule = (port, more = {}) => ({ description: "a", protocol: "tcp", fromPort: port, toPort: port, ...more });

/** Each is merged into the spec that the one before has left. */
const EDITS = {
  "a new cluster": { network: { subnets: subnetsIn("a", 0) } },
  "another CNI's rules": { network: { cni: { cniIngressRules: [rule(4240)] } } },
  "narrower NodePorts": { network: { nodePortIngressRuleCidrBlocks: ["192.0.2.0/24"] } },
  "a rule for nodes": {
    network: { additionalNodeIngressRules: [rule(443, { cidrBlocks: ["10.1.0.0/16", "10.2.0.0/16"] })] },
  },
  "a closed API": { controlPlaneLoadBalancer: { ingressRules: [rule(6443, { cidrBlocks: ["192.0.2.0/24"] })] } },
  "a bastion": { bastion: { enabled: true } },
  "a narrower bastion": { bastion: { allowedCIDRBlocks: ["192.0.2.0/24"] } },
  "a listener": { controlPlaneLoadBalancer: { additionalListeners: [{ port: 22623 }] } },
  "another health check": { controlPlaneLoadBalancer: { healthCheck: { intervalSeconds: 30 } } },
  "cross-zone balancing": { controlPlaneLoadBalancer: { crossZoneLoadBalancing: true } },
  "no listener": { controlPlaneLoadBalancer: { additionalListeners: [] } },
  "a second zone": { network: { subnets: [...subnetsIn("a", 0), ...subnetsIn("b", 2)] } },
  "no bastion": { bastion: { enabled: false } },
  "a second block and a bucket": {
    network: { vpc: { secondaryCidrBlocks: [{ ipv4CidrBlock: "100.64.0.0/16" }] } },
    s3Bucket: { name: "planned" },
  },
  "a secondary balancer": { secondaryControlPlaneLoadBalancer: { name: "inside", scheme: "internal" } },
};

const merged = (base, edit) => ({
  ...base,
  ...Object.fromEntries(
    Object.entries(edit).map(([key, value]) => [
      key,
      value.constructor === Object ? merged(base[key] ?? {}, value) : value,
    ]),
  ),
});

needs("moto")("plan", () => {
  const open = sharedAccount();
  const planOf = async (account, manifest, options = {}) => {
    const prepared = await core.prepareManifests([sourceOf(Object.values(manifest))], account);
    return (await core.planInFull(prepared, { ...account, ...options })).infrastructure[0];
  };

  test("shows for each edit the changes that the driver then makes, and asks AWS nothing", async () => {
    const account = await open({ speed: 20 });
    let spec = {};
    for (const [title, edit] of Object.entries(EDITS)) {
      const manifest = managedCluster((spec = merged(spec, edit)), { machines: false });
      const from = account.aws.calls.length;
      const { changes } = await planOf(account, manifest);
      expect(account.aws.calls).toHaveLength(from);
      await account.declare(manifest);
      const manager = account.manage();
      await expect.poll(() => account.aws.calls.length).toBeGreaterThan(from);
      await account.quiet();
      await account.built();
      await manager.stop();
      expect
        .soft([title, effectsOf(account.aws.calls.slice(from)).sort()])
        .toEqual([title, changes.map(({ action, type }) => `${action} ${type}`).sort()]);
    }
  });

  test("names the CNI's rules that an edit revokes, and with refresh the requests that undo drift too", async () => {
    const account = await open({ speed: 20 });
    await account.freeBalancerNames();
    await account.declare(managedCluster(zones(1), { machines: false }));
    const manager = account.manage();
    const { securityGroups } = (await account.built()).status.networkStatus;
    await manager.stop();
    await account.ec2("AuthorizeSecurityGroupIngress", {
      GroupId: securityGroups.node.id,
      IpProtocol: "tcp",
      FromPort: 23,
      ToPort: 23,
      CidrIp: "0.0.0.0/0",
    });
    const from = account.aws.calls.length;
    const edited = managedCluster(
      { network: { ...zones(1).network, cni: { cniIngressRules: [] } } },
      { machines: false },
    );
    const { changes, cloudWrites } = await planOf(account, edited, { refresh: true });
    expect(changes).toContainEqual({
      action: "delete",
      type: "firewall rule",
      name: "node: tcp 179 from the controlplane group",
    });
    expect(cloudWrites.map(({ action }) => action)).toEqual(Array(2).fill("RevokeSecurityGroupIngress"));
    expect([cloudWrites[1].detail, account.writes(from)]).toEqual([expect.stringContaining("FromPort=23"), []]);
  });

  test("describe reads a Machine's console log", async () => {
    const account = await open({ speed: 20 });
    await account.freeBalancerNames();
    await account.declare(managedCluster(zones(1)));
    account.manage();
    await account.built(2);
    const target = await core.findObject(account.store, core.Machine, { namespace: "default", name: "head" });
    const { console: log } = await core.describeObject({ ...account, consoleLines: 1 }, target);
    expect([log, account.sent("GetConsoleOutput").length]).toEqual([{ lines: [expect.any(String)] }, 1]);
  });

  test("the metrics count each request by its result", async () => {
    const account = await open({ speed: 20 });
    await account.freeBalancerNames();
    account.aws.fail("DescribeVpcs", { code: "RequestLimitExceeded", status: 503, times: 2 });
    account.aws.fail("DescribeAddresses", { code: "InternalError", status: 500, times: 1 });
    const results = [];
    await account.declare(managedCluster(zones(1), { machines: false }));
    account.manage({ metrics: { pass() {}, event() {}, call: (...call) => results.push(call.join(" ")) } });
    await account.built();
    expect(results.filter((result) => result !== "aws ok")).toEqual(["aws throttled", "aws throttled", "aws error"]);
  });
});
