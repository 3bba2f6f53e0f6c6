import { Cluster, findOrphans, Machine } from "@ironherd/core";
import { AWSCluster, AWSMachine } from "@ironherd/provider-aws";
import { askMoto, needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { replace } from "../../core/test/support/careless.ts";
import { added, by, managedCluster, sharedAccount, tagList, tagsOf, zones } from "./support/account.ts";

const OWNED = "sigs.k8s.io/cluster-api-provider-aws/cluster/demo";
const IDENTITY = "ironherd.io/identity";

needs("moto")("an AWSCluster", () => {
  const open = sharedAccount();

  const routesOf = async (account, { resourceID }) =>
    (await account.ec2("DescribeRouteTables", by("association.subnet-id", resourceID))).RouteTables[0].Routes.filter(
      ({ GatewayId }) => GatewayId !== "local",
    ).map((route) => route.GatewayId ?? route.NatGatewayId ?? route.EgressOnlyInternetGatewayId);

  test("is built in full, has its drift mended, and leaves nothing behind", async () => {
    const account = await open();
    const before = await account.moto.holdings();
    const manifest = managedCluster({
      additionalTags: { team: "a", cost: "1" },
      bastion: { enabled: true, allowedCIDRBlocks: ["10.9.0.1/16"] },
      s3Bucket: { name: "demo-ignition", nodesIAMInstanceProfiles: ["nodes"] },
      controlPlaneLoadBalancer: { healthCheckProtocol: "HTTPS", additionalListeners: [{ port: 22623 }] },
      network: {
        vpc: { availabilityZoneUsageLimit: 2, ipv6: {} },
        additionalNodeIngressRules: [{ description: "metrics", protocol: "tcp", fromPort: 9100, toPort: 9100 }],
      },
    });
    await account.declare(manifest);
    let manager = account.manage();
    const { spec, status, metadata } = await account.built(2);
    const { vpc, subnets } = spec.network;

    expect(added(before, await account.moto.holdings())).toEqual({
      Vpcs: 1,
      Subnets: 4,
      RouteTables: 5,
      SecurityGroups: 6,
      InternetGateways: 1,
      EgressOnlyInternetGateways: 1,
      NatGateways: 2,
      Addresses: 2,
      LoadBalancers: 1,
      TargetGroups: 2,
      Buckets: 1,
      Instances: 3,
      Volumes: 3,
      Secrets: 2,
    });
    expect(subnets.map(({ id, cidrBlock, isPublic }) => [id, cidrBlock, isPublic])).toEqual([
      ["demo-subnet-public-us-east-1a", "10.0.0.0/19", true],
      ["demo-subnet-private-us-east-1a", "10.0.64.0/18", false],
      ["demo-subnet-public-us-east-1b", "10.0.32.0/19", true],
      ["demo-subnet-private-us-east-1b", "10.0.128.0/18", false],
    ]);
    expect(new Set(subnets.map(({ ipv6CidrBlock }) => ipv6CidrBlock.split("/")[1]))).toEqual(new Set(["64"]));
    expect(await routesOf(account, subnets[2])).toEqual([vpc.internetGatewayId, vpc.internetGatewayId]);
    const privateRoutes = [subnets[2].natGatewayId, vpc.ipv6.egressOnlyInternetGatewayId];
    expect(await routesOf(account, subnets[3])).toEqual(privateRoutes);
    expect(tagsOf((await account.ec2("DescribeVpcs", { VpcIds: [vpc.id] })).Vpcs[0])).toMatchObject({
      Name: "demo-vpc",
      [OWNED]: "owned",
      [IDENTITY]: metadata.annotations[IDENTITY],
      team: "a",
    });
    const nodeRules = await account.rules("node");
    expect(nodeRules).toEqual([
      "10250 from controlplane",
      "10250 from node",
      "179 from controlplane",
      "179 from node",
      "22 from bastion",
      "30000 from 0.0.0.0/0",
      "30000 from ::/0",
      "9100 from controlplane",
      "protocol 4 from controlplane",
      "protocol 4 from node",
    ]);
    expect(await account.rules("bastion")).toEqual(["22 from 10.9.0.0/16"]);
    expect(await account.rules("controlplane")).toEqual(
      expect.arrayContaining(["6443 from apiserver-lb", "22623 from apiserver-lb", "2379 from controlplane"]),
    );
    expect(status).toMatchObject({
      ready: true,
      failureDomains: { "us-east-1a": { controlPlane: true }, "us-east-1b": { controlPlane: true } },
      bastion: { instanceState: "running", subnetId: subnets[0].resourceID },
      networkStatus: { apiServerElb: { name: "default-demo-apiserver", loadBalancerType: "nlb" } },
    });
    expect(spec.controlPlaneEndpoint).toEqual({ host: status.networkStatus.apiServerElb.dnsName, port: 6443 });
    const head = (await account.get(AWSMachine, "head")).spec.instanceID;
    const [instance] = await account.moto.instances({ name: "instance-id", value: head });
    expect(instance.ImageId).toBe("ami-000000000000000a2");
    expect([subnets[1].resourceID, subnets[3].resourceID]).toContain(instance.SubnetId);
    expect(instance.NetworkInterfaces[0].Groups.map(({ GroupName }) => GroupName).sort()).toEqual([
      "demo-controlplane",
      "demo-lb",
      "demo-node",
    ]);
    expect(await account.members()).toEqual([head]);
    expect((await findOrphans(account)).orphans).toEqual([]);

    // A new manager finds nothing to do.
    await manager.stop();
    const calm = account.aws.calls.length;
    manager = account.manage();
    await expect.poll(() => account.aws.calls.slice(calm).map(({ action }) => action)).toContain("GetBucketPolicy");
    await account.quiet();
    expect(account.writes(calm)).toEqual([]);

    const { id: GroupId } = status.networkStatus.securityGroups.node;
    const everyone = (port) => [
      { IpProtocol: "tcp", FromPort: port, ToPort: 32767, IpRanges: [{ CidrIp: "0.0.0.0/0" }] },
    ];
    await account.ec2("RevokeSecurityGroupIngress", { GroupId, IpPermissions: everyone(30000) });
    await account.ec2("AuthorizeSecurityGroupIngress", { GroupId, IpPermissions: everyone(1) });
    await account.ec2("DeleteRoute", { RouteTableId: subnets[3].routeTableId, DestinationCidrBlock: "0.0.0.0/0" });
    await account.ec2("CreateTags", { Resources: [vpc.id], Tags: tagList({ theirs: "kept" }) });
    await account.ec2("DeleteTags", { Resources: [vpc.id], Tags: [{ Key: IDENTITY }] });
    manifest.infra.spec.additionalTags = { team: "b" };
    manifest.infra.spec.controlPlaneLoadBalancer.additionalListeners = [];
    await account.declare(manifest);
    const mending = async () => [(await account.ready()).message, (await routesOf(account, subnets[3])).sort()];
    await expect.poll(mending, { interval: 500 }).toEqual([undefined, privateRoutes.toSorted()]);
    expect(await account.rules("node")).toEqual(nodeRules);
    const mended = tagsOf((await account.ec2("DescribeVpcs", { VpcIds: [vpc.id] })).Vpcs[0]);
    expect([mended.team, mended.cost, mended.theirs, mended[IDENTITY]]).toEqual([
      "b",
      undefined,
      "kept",
      metadata.annotations[IDENTITY],
    ]);
    expect(account.sent("DeleteTargetGroup")).toHaveLength(1);

    await account.delete(Machine, "head");
    await expect.poll(() => account.get(Machine, "head")).toBeUndefined();
    const ending = account.writes().filter((action) => /^(Deregister|Terminate)/.test(action));
    expect(ending).toEqual(["DeregisterTargets", "TerminateInstances"]);
    await account.destroy();
    expect(await account.moto.holdings()).toEqual(before);
    expect(account.errors).toEqual([]);
  });

  test("keeps its IDs through a second up, and finds them again when an apply has replaced its whole spec", async () => {
    const account = await open();
    const subnets = [
      { id: "outer", cidrBlock: "10.5.0.0/24", availabilityZone: "us-east-1c", isPublic: true },
      { id: "inner", cidrBlock: "10.5.1.0/24", availabilityZone: "us-east-1c" },
    ];
    const manifest = managedCluster({ network: { vpc: { cidrBlock: "10.5.0.0/16" }, subnets } }, { machines: false });
    await account.declare(manifest);
    account.manage();
    const { spec } = await account.built();
    expect(spec.network.subnets.map(({ resourceID }) => resourceID.slice(0, 7))).toEqual(["subnet-", "subnet-"]);
    const calm = account.aws.calls.length;
    expect(await account.declare(manifest)).toEqual(["unchanged", "unchanged"]);

    const network = { vpc: { id: null, internetGatewayId: null }, subnets };
    await account.patch(AWSCluster, "demo", { spec: { network, controlPlaneEndpoint: null } });
    await expect.poll(async () => (await account.infra()).spec).toEqual(spec);
    expect(account.writes(calm)).toEqual([]);
    await account.destroy();
  });

  test("in the user's own VPC, with a classic balancer, changes nothing of theirs, nor of its namesake's", async () => {
    const account = await open();
    const { vpcId, subnets, securityGroupId } = await account.moto.createNetwork();
    // As a namesake in another namespace would have left it.
    await account.ec2("CreateTags", { Resources: [subnets[0].id], Tags: tagList({ [OWNED]: "owned" }) });
    const before = await account.moto.holdings();
    const spec = {
      controlPlaneLoadBalancer: { loadBalancerType: "classic", scheme: "internal" },
      network: {
        vpc: { id: vpcId },
        subnets: subnets.map(({ id }) => ({ id })),
        securityGroupOverrides: { node: securityGroupId },
      },
    };
    await account.declare(managedCluster(spec));
    account.manage();
    const { status } = await account.built(2);
    expect(status.networkStatus).toMatchObject({
      apiServerElb: { name: "demo-apiserver", scheme: "internal" },
      securityGroups: { node: { id: securityGroupId } },
    });
    expect(await account.members()).toEqual([(await account.get(AWSMachine, "head")).spec.instanceID]);
    const alone = await account.moto.holdings();
    expect(alone).toEqual(expect.arrayContaining(before));

    await account.declare(managedCluster(spec, { namespace: "other", machines: false }));
    await account.built(2, "other");
    expect(added(alone, await account.moto.holdings())).toEqual({ SecurityGroups: 3, LoadBalancers: 1 });
    await account.destroy("other");
    expect(await account.moto.holdings()).toEqual(alone);
    await account.destroy();
    expect(await account.moto.holdings()).toEqual(before);
  });

  test("adopts what upstream's controller made by the IDs in its objects, and never by tags alone", async () => {
    const account = await open();
    const { moto, ec2 } = account;
    const empty = await moto.holdings();
    const upstream = (role, Name) =>
      tagList({ [OWNED]: "owned", "sigs.k8s.io/cluster-api-provider-aws/role": role, Name });
    const make = (action, ResourceType, role, input = {}) =>
      ec2(action, { ...input, TagSpecifications: [{ ResourceType, Tags: upstream(role, `demo-${role}`) }] });
    const namesake = (await make("CreateVpc", "vpc", "common", { CidrBlock: "10.0.0.0/16" })).Vpc.VpcId;
    await make("AllocateAddress", "elastic-ip", "common", { Domain: "vpc" });
    const before = await moto.holdings();

    const { VpcId } = (await make("CreateVpc", "vpc", "common", { CidrBlock: "10.0.0.0/16" })).Vpc;
    const { InternetGatewayId } = (await make("CreateInternetGateway", "internet-gateway", "common")).InternetGateway;
    await ec2("AttachInternetGateway", { InternetGatewayId, VpcId });
    const subnets = [];
    for (const [index, role] of ["public", "private"].entries()) {
      const place = { CidrBlock: `10.0.${index}.0/24`, AvailabilityZone: "us-east-1a" };
      const { SubnetId } = (await make("CreateSubnet", "subnet", role, { VpcId, ...place })).Subnet;
      const { RouteTableId } = (await make("CreateRouteTable", "route-table", "common", { VpcId })).RouteTable;
      await ec2("AssociateRouteTable", { RouteTableId, SubnetId });
      const entry = { id: `demo-subnet-${role}-us-east-1a`, resourceID: SubnetId, routeTableId: RouteTableId };
      subnets.push({ ...entry, cidrBlock: place.CidrBlock, availabilityZone: "us-east-1a", isPublic: index === 0 });
    }
    const { AllocationId } = await make("AllocateAddress", "elastic-ip", "common", { Domain: "vpc" });
    await make("CreateNatGateway", "natgateway", "common", { SubnetId: subnets[0].resourceID, AllocationId });
    for (const role of ["apiserver-lb", "lb", "controlplane", "node"])
      await make("CreateSecurityGroup", "security-group", role, {
        VpcId,
        GroupName: `demo-${role}`,
        Description: role,
      });
    const elb = async (action, params, field) =>
      new RegExp(`<${field}>(.+?)<`).exec(await askMoto(moto.url, "elbv2", action, params))?.[1];
    const tagged = { "Tags.member.1.Key": OWNED, "Tags.member.1.Value": "owned" };
    const front = {
      Name: "default-demo-apiserver",
      Type: "network",
      Scheme: "internet-facing",
      "Subnets.member.1": subnets[0].resourceID,
    };
    const LoadBalancerArn = await elb("CreateLoadBalancer", { ...front, ...tagged }, "LoadBalancerArn");
    const door = { Protocol: "TCP", Port: "6443" };
    const targets = await elb(
      "CreateTargetGroup",
      { Name: "apiserver-target-x", VpcId, ...door, ...tagged },
      "TargetGroupArn",
    );
    const forward = { "DefaultActions.member.1.Type": "forward", "DefaultActions.member.1.TargetGroupArn": targets };
    await elb("CreateListener", { LoadBalancerArn, ...door, ...forward }, "ListenerArn");
    const host = await elb("DescribeLoadBalancers", { "LoadBalancerArns.member.1": LoadBalancerArn }, "DNSName");
    const launch = { ImageId: "ami-000000000000000a1", SubnetId: subnets[1].resourceID, MinCount: 1, MaxCount: 1 };
    const [{ InstanceId }] = (await make("RunInstances", "instance", "control-plane", launch)).Instances;

    // As `clusterctl move` leaves them: without any status.
    const { cluster, infra, bootstrap, head, headInfra } = managedCluster({
      controlPlaneEndpoint: { host, port: 6443 },
      controlPlaneLoadBalancer: { loadBalancerType: "nlb", scheme: "internet-facing", crossZoneLoadBalancing: false },
      bastion: { enabled: false, allowedCIDRBlocks: ["0.0.0.0/0"] },
      identityRef: { kind: "AWSClusterControllerIdentity", name: "default" },
      network: { vpc: { id: VpcId, cidrBlock: "10.0.0.0/16", tags: { [OWNED]: "owned" } }, subnets },
    });
    headInfra.spec = { ...headInfra.spec, ami: {}, providerID: `aws:///us-east-1a/${InstanceId}` };
    await account.apply(cluster, infra, bootstrap, head, headInfra);
    account.manage();
    await account.built(1);
    await expect.poll(() => account.members()).toEqual([InstanceId]);

    expect(account.writes().filter((action) => /^(Create(?!Tags|Route$)|Allocate|Run)/.test(action))).toEqual([]);
    const adopted = (await moto.holdings()).filter((line) => !before.includes(line));
    expect(adopted.filter((line) => line.includes(OWNED))).toHaveLength(13);
    expect(adopted.filter((line) => line.includes(OWNED) && !line.includes(IDENTITY))).toEqual([]);
    expect(account.sent("AddTags").map((params) => params.get("ResourceArns.member.1"))).toEqual(
      expect.arrayContaining([LoadBalancerArn, targets]),
    );

    // The manifest that the cluster was first made from has no IDs.
    await replace(account.store, AWSCluster, managedCluster().infra);
    await expect.poll(async () => (await account.infra()).spec.network?.vpc.id).toBe(VpcId);
    expect((await account.infra()).spec.network.subnets).toMatchObject(
      subnets.map(({ resourceID }) => ({ resourceID })),
    );
    await account.destroy();
    expect(await moto.holdings()).toEqual(before);

    // With no ID, the namesake's tags give it no claim.
    await account.declare(managedCluster(zones(1), { machines: false }));
    expect((await account.built()).spec.network.vpc.id).not.toBe(namesake);
    await account.destroy();
    expect([await moto.holdings(), added(empty, before).Vpcs]).toEqual([before, 1]);
  });

  test("removes what a LoadBalancer Service left, names what is not its own, and keeps volumes", async () => {
    const account = await open();
    const { moto, ec2 } = account;
    const ofCluster = { "kubernetes.io/cluster/demo": "owned" };
    const volume = [{ ResourceType: "volume", Tags: tagList(ofCluster) }];
    await ec2("CreateVolume", { AvailabilityZone: "us-east-1a", Size: 1, TagSpecifications: volume });
    const before = await moto.holdings();
    await account.declare(managedCluster(zones(1), { machines: false }));
    account.manage();
    const { spec, status } = await account.built();
    const [VpcId, SubnetId] = [spec.network.vpc.id, spec.network.subnets[0].resourceID];

    const group = async (GroupName, tags) => {
      const TagSpecifications = [{ ResourceType: "security-group", Tags: tagList(tags) }];
      return (await ec2("CreateSecurityGroup", { VpcId, GroupName, Description: GroupName, TagSpecifications }))
        .GroupId;
    };
    const [ofService, database] = [await group("k8s-elb-a1", ofCluster), await group("database", { team: "data" })];
    await ec2("AuthorizeSecurityGroupIngress", {
      GroupId: status.networkStatus.securityGroups.lb.id,
      IpPermissions: [{ IpProtocol: "-1", UserIdGroupPairs: [{ GroupId: ofService }] }],
    });
    await askMoto(moto.url, "elb", "CreateLoadBalancer", {
      LoadBalancerName: "a1",
      "Subnets.member.1": SubnetId,
      "SecurityGroups.member.1": ofService,
      "Listeners.member.1.Protocol": "TCP",
      "Listeners.member.1.LoadBalancerPort": "80",
      "Listeners.member.1.InstancePort": "30080",
      "Tags.member.1.Key": "kubernetes.io/cluster/demo",
      "Tags.member.1.Value": "owned",
    });
    const launch = { ImageId: "ami-000000000000000a1", SubnetId, MinCount: 1, MaxCount: 1 };
    const [{ InstanceId }] = (await ec2("RunInstances", launch)).Instances;

    const calm = account.aws.calls.length;
    await account.delete(Cluster, "demo");
    const message = async () => (await account.ready()).message;
    await expect.poll(message).toContain(`Waiting for instance ${InstanceId} to leave VPC ${VpcId}`);
    expect(account.writes(calm)).toEqual([]);
    await ec2("TerminateInstances", { InstanceIds: [InstanceId] });
    await expect.poll(message).toContain(`Waiting for VPC ${VpcId} to be free of security group ${database}`);
    await ec2("DeleteSecurityGroup", { GroupId: database });
    await account.destroy();
    expect(await moto.holdings()).toEqual(before);
  });

  test.for([
    [
      { controlPlaneLoadBalancer: { loadBalancerType: "alb" } },
      "loadBalancerType must be one of nlb, classic, disabled",
    ],
    [{ secondaryControlPlaneLoadBalancer: { name: "b" } }, "secondaryControlPlaneLoadBalancer.scheme must differ"],
    [{ network: { subnets: [{ id: "a", cidrBlock: "10.0.0.0/8" }] } }, "must be an IPv4 block between /16 and /28"],
    [{ network: { subnets: [{ id: "subnet-0a" }] } }, "so network.vpc.id is required"],
  ])("is refused with %j", async ([spec, message]) => {
    await expect((await open()).declare(managedCluster(spec))).rejects.toThrow(message);
  });

  test.for(["ROSACluster", "ROSAMachinePool"])("%s is refused by name", async (kind) => {
    const { infra } = managedCluster();
    await expect((await open()).apply({ ...infra, kind })).rejects.toThrow(`${kind} is not implemented by Ironherd. `);
  });
});
