// Makes on moto what the Go AWS provider (CAPA 2.11) makes for an AWSCluster and its machines, and returns what it
// records in their objects. The facts are from CAPA's source, and none from Ironherd's provider.

import { randomUUID } from "node:crypto";
import * as sdk from "@aws-sdk/client-ec2";
import { askMoto, sendToMoto } from "@ironherd/tools";

const PREFIX = "sigs.k8s.io/cluster-api-provider-aws";
const EVERYONE = ["0.0.0.0/0", "::/0"];
const CALICO = [
  { description: "bgp (calico)", protocol: "tcp", fromPort: 179, toPort: 179 },
  { description: "IP-in-IP (calico)", protocol: "4", fromPort: -1, toPort: 65535 },
];

const tagList = (tags) => Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
const tagged = (ResourceType, tags) => ({ TagSpecifications: [{ ResourceType, Tags: tagList(tags) }] });
const met = (...types) => types.map((type) => ({ type, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z" }));

export const callEc2 = (moto, action, input = {}) => moto.ec2.send(new (Reflect.get(sdk, `${action}Command`))(input));

function queryOf(value, path) {
  if (typeof value !== "object") return value === undefined ? [] : [[path.join("."), String(value)]];
  const keyOf = (key) => (Array.isArray(value) ? `member.${Number(key) + 1}` : key);
  return Object.entries(value).flatMap(([key, inner]) => queryOf(inner, [...path, keyOf(key)]));
}

/** Calls "elb" or "elbv2". Resolves with a function that lists the values of a field of the reply. */
export async function callElb(moto, api, action, input = {}) {
  const reply = String(await askMoto(moto.url, api, action, Object.fromEntries(queryOf(input, []))));
  return (field) => [...reply.matchAll(new RegExp(`<${field}>([^<]*)<`, "g"))].map(([, text]) => text);
}

/** The instances behind a balancer's first listener. */
export async function membersOf(moto, { arn, name }) {
  if (!arn) return (await callElb(moto, "elb", "DescribeLoadBalancers", { LoadBalancerNames: [name] }))("InstanceId");
  const [TargetGroupArn] = (await callElb(moto, "elbv2", "DescribeListeners", { LoadBalancerArn: arn }))(
    "TargetGroupArn",
  );
  return (await callElb(moto, "elbv2", "DescribeTargetHealth", { TargetGroupArn }))("Id");
}

async function addSubnet({ ec2, tags, name }, { vpc }, entry, index) {
  const { availabilityZone: zone, isPublic = false } = entry;
  const ipv6CidrBlock = vpc.ipv6?.cidrBlock.replace(/00::\/56$/, `0${index + 1}::/64`);
  const own = { ...entry.tags, Name: entry.id };
  const { SubnetId } = (
    await ec2("CreateSubnet", {
      VpcId: vpc.id,
      AvailabilityZone: zone,
      CidrBlock: entry.cidrBlock,
      Ipv6CidrBlock: ipv6CidrBlock,
      ...tagged("subnet", {
        ...tags(isPublic ? "public" : "private"),
        [`kubernetes.io/role/${isPublic ? "elb" : "internal-elb"}`]: "1",
        [`kubernetes.io/cluster/${name}`]: "owned",
        ...own,
      }),
    })
  ).Subnet;
  if (isPublic) await ec2("ModifySubnetAttribute", { SubnetId, MapPublicIpOnLaunch: { Value: true } });
  if (vpc.ipv6) await ec2("ModifySubnetAttribute", { SubnetId, AssignIpv6AddressOnCreation: { Value: true } });
  const ipv6 = vpc.ipv6 && { isIpv6: true, ipv6CidrBlock };
  return { ...entry, ...ipv6, isPublic, resourceID: SubnetId, zoneType: "availability-zone", tags: own };
}

async function addRoutes({ ec2, tags, name }, { vpc, subnets }, subnet) {
  const { availabilityZone: zone, isPublic } = subnet;
  const own = tags("common", `${name}-rt-${isPublic ? "public" : "private"}-${zone}`);
  const marks = tagged("route-table", { ...own, [`kubernetes.io/cluster/${name}`]: "owned" });
  const { RouteTableId } = (await ec2("CreateRouteTable", { VpcId: vpc.id, ...marks })).RouteTable;
  const { natGatewayId } = subnets.find((other) => other.natGatewayId && other.availabilityZone === zone) ?? {};
  const route = (target) =>
    ec2("CreateRoute", { RouteTableId, ...(isPublic ? { GatewayId: vpc.internetGatewayId } : {}), ...target });
  await route({ DestinationCidrBlock: EVERYONE[0], ...(!isPublic && { NatGatewayId: natGatewayId }) });
  const egress = !isPublic && { EgressOnlyInternetGatewayId: vpc.ipv6?.egressOnlyInternetGatewayId };
  if (vpc.ipv6) await route({ DestinationIpv6CidrBlock: EVERYONE[1], ...egress });
  await ec2("AssociateRouteTable", { RouteTableId, SubnetId: subnet.resourceID });
  subnet.routeTableId = RouteTableId;
}

/** The public subnets in which CAPA makes or looks for a NAT gateway. */
const natSubnets = (subnets) =>
  subnets.filter(
    ({ isPublic, availabilityZone }) =>
      isPublic && subnets.some((other) => !other.isPublic && other.availabilityZone === availabilityZone),
  );

async function makeNetwork(scope) {
  const { ec2, tags, name, spec } = scope;
  const { vpc: declared = {}, subnets: listed } = spec.network;
  const make = async (what, type, suffix, input = {}) => {
    const reply = await ec2(`Create${what}`, { ...input, ...tagged(type, tags("common", `${name}-${suffix}`)) });
    return reply[what];
  };
  const blocks = { CidrBlock: "10.0.0.0/16", AmazonProvidedIpv6CidrBlock: declared.ipv6 && true };
  const { VpcId, Ipv6CidrBlockAssociationSet } = await make("Vpc", "vpc", "vpc", blocks);
  await ec2("ModifyVpcAttribute", { VpcId, EnableDnsHostnames: { Value: true } });
  const { InternetGatewayId } = await make("InternetGateway", "internet-gateway", "igw");
  await ec2("AttachInternetGateway", { InternetGatewayId, VpcId });
  const vpc = { ...declared, id: VpcId, cidrBlock: blocks.CidrBlock, internetGatewayId: InternetGatewayId };
  vpc.tags = tags("common", `${name}-vpc`);
  if (declared.ipv6) {
    const egress = await make("EgressOnlyInternetGateway", "egress-only-internet-gateway", "eigw", { VpcId });
    const [{ Ipv6CidrBlock: cidrBlock }] = Ipv6CidrBlockAssociationSet;
    vpc.ipv6 = { cidrBlock, poolId: "Amazon", egressOnlyInternetGatewayId: egress.EgressOnlyInternetGatewayId };
  }

  const network = { vpc, subnets: [] };
  for (const [index, entry] of listed.entries()) network.subnets.push(await addSubnet(scope, network, entry, index));
  for (const subnet of natSubnets(network.subnets)) {
    const marks = tagged("elastic-ip", tags("common", `${name}-eip-common`));
    const { AllocationId } = await ec2("AllocateAddress", { Domain: "vpc", ...marks });
    const gateway = await make("NatGateway", "natgateway", "nat", { SubnetId: subnet.resourceID, AllocationId });
    subnet.natGatewayId = gateway.NatGatewayId;
  }
  for (const subnet of network.subnets) await addRoutes(scope, network, subnet);
  if (spec.s3Bucket) {
    await ec2("CreateVpcEndpoint", {
      VpcId,
      VpcEndpointType: "Gateway",
      ServiceName: `com.amazonaws.${spec.region}.s3`,
      RouteTableIds: network.subnets.map(({ routeTableId }) => routeTableId),
      ...tagged("vpc-endpoint", tags("common")),
    });
  }
  return network;
}

/** In a VPC of the user's, CAPA fills in the entries, and tags the subnets for the cloud controller. */
async function describeNetwork({ ec2, name, spec }) {
  const { vpc, subnets: listed } = spec.network;
  const [{ CidrBlock: cidrBlock }] = (await ec2("DescribeVpcs", { VpcIds: [vpc.id] })).Vpcs;
  const subnets = [];
  for (const { id } of listed) {
    const [{ AvailabilityZone, CidrBlock }] = (await ec2("DescribeSubnets", { SubnetIds: [id] })).Subnets;
    const Filters = [{ Name: "association.subnet-id", Values: [id] }];
    const [table] = (await ec2("DescribeRouteTables", { Filters })).RouteTables;
    const isPublic = table?.Routes.some(({ GatewayId }) => GatewayId?.startsWith("igw")) ?? false;
    const role = `kubernetes.io/role/${isPublic ? "elb" : "internal-elb"}`;
    const Tags = tagList({ ...spec.additionalTags, [role]: "1", [`kubernetes.io/cluster/${name}`]: "shared" });
    await ec2("CreateTags", { Resources: [id], Tags });
    const place = { availabilityZone: AvailabilityZone, zoneType: "availability-zone", cidrBlock: CidrBlock };
    subnets.push({ id, resourceID: id, ...place, isPublic, routeTableId: table?.RouteTableId });
  }
  return { vpc: { ...vpc, cidrBlock }, subnets };
}

async function natAddresses({ ec2 }, { vpc, subnets }) {
  const { NatGateways } = await ec2("DescribeNatGateways", { Filter: [{ Name: "vpc-id", Values: [vpc.id] }] });
  return natSubnets(subnets)
    .flatMap(({ resourceID }) => NatGateways.find(({ SubnetId }) => SubnetId === resourceID) ?? [])
    .map(({ NatGatewayAddresses }) => NatGatewayAddresses[0].PublicIp);
}

/** By role: pairs of a port range and its sources. */
function rulesOf({ spec, port }, { vpc }, id, natIPs) {
  const { controlPlaneLoadBalancer: balancer, network } = spec;
  const tcp = (fromPort, toPort = fromPort) => ({ protocol: "tcp", fromPort, toPort });
  const everyone = EVERYONE.slice(0, vpc.ipv6 ? 2 : 1);
  const inVpc = [vpc.cidrBlock, ...(vpc.ipv6 ? [vpc.ipv6.cidrBlock] : [])];
  const machines = [id.controlplane, id.node];
  const custom = (rules = []) =>
    rules.map((rule) => [
      rule,
      rule.cidrBlocks ?? (rule.sourceSecurityGroupRoles ?? ["controlplane"]).map((role) => id[role]),
    ]);
  const cni = CALICO.map((rule) => [rule, machines]);
  const outside = natIPs.length > 0 ? natIPs.map((ip) => `${ip}/32`) : everyone;
  const listeners = [port, ...(balancer.additionalListeners ?? []).map((listener) => listener.port)];
  return {
    "apiserver-lb": [
      [tcp(port), balancer.scheme === "internal" ? inVpc : outside],
      ...(balancer.ingressRules ? custom(balancer.ingressRules) : [[tcp(port), everyone]]),
    ],
    lb: (balancer.loadBalancerType === "nlb" ? listeners : []).map((one) => [
      tcp(one),
      balancer.preserveClientIP ? everyone : inVpc,
    ]),
    controlplane: [
      ...cni,
      [tcp(6443), [id["apiserver-lb"], ...machines]],
      [tcp(2379), [id.controlplane]],
      [tcp(2380), [id.controlplane]],
      ...custom(network.additionalControlPlaneIngressRules),
    ],
    node: [
      ...cni,
      [tcp(30000, 32767), everyone],
      [tcp(10250), machines],
      ...custom(network.additionalNodeIngressRules),
    ],
  };
}

function permissionOf({ protocol, fromPort, toPort }, source) {
  const ports = { IpProtocol: protocol, FromPort: fromPort, ToPort: protocol === "4" ? -1 : toPort };
  if (source.startsWith("sg-")) return { ...ports, UserIdGroupPairs: [{ GroupId: source }] };
  return {
    ...ports,
    ...(source.includes(":") ? { Ipv6Ranges: [{ CidrIpv6: source }] } : { IpRanges: [{ CidrIp: source }] }),
  };
}

async function makeGroups(scope, network, natIPs) {
  const { ec2, tags, name } = scope;
  const [groups, ids] = [{}, {}];
  for (const role of ["apiserver-lb", "lb", "controlplane", "node"]) {
    const GroupName = `${name}-${role}`;
    const own = { ...tags(role, GroupName), ...(role === "lb" && { [`kubernetes.io/cluster/${name}`]: "owned" }) };
    const request = { VpcId: network.vpc.id, GroupName, Description: `Kubernetes cluster ${name}: ${role}` };
    ids[role] = (await ec2("CreateSecurityGroup", { ...request, ...tagged("security-group", own) })).GroupId;
    groups[role] = { id: ids[role], name: GroupName, tags: own };
  }
  for (const [role, rules] of Object.entries(rulesOf(scope, network, ids, natIPs))) {
    const permissions = rules.flatMap(([rule, sources]) => sources.map((source) => permissionOf(rule, source)));
    const IpPermissions = [...new Map(permissions.map((one) => [JSON.stringify(one), one])).values()];
    if (rules.length > 0) await ec2("AuthorizeSecurityGroupIngress", { GroupId: ids[role], IpPermissions });
  }
  return groups;
}

async function makeClassic({ moto, port }, { name: LoadBalancerName, ...common }) {
  const elb = (action, input) => callElb(moto, "elb", action, { LoadBalancerName, ...input });
  const Listeners = [{ Protocol: "TCP", LoadBalancerPort: port, InstanceProtocol: "TCP", InstancePort: 6443 }];
  const [dnsName] = (await elb("CreateLoadBalancer", { ...common, Listeners }))("DNSName");
  await elb("ModifyLoadBalancerAttributes", {
    LoadBalancerAttributes: { CrossZoneLoadBalancing: { Enabled: false }, ConnectionSettings: { IdleTimeout: 600 } },
  });
  await elb("ConfigureHealthCheck", {
    HealthCheck: { Target: "TCP:6443", Interval: 5, Timeout: 4, HealthyThreshold: 2, UnhealthyThreshold: 6 },
  });
  const register = (InstanceId) => elb("RegisterInstancesWithLoadBalancer", { Instances: [{ InstanceId }] });
  return { dnsName, register };
}

async function makeNlb({ moto, spec }, { name: Name, ...common }, { vpc }) {
  const elb = (action, input) => callElb(moto, "elbv2", action, input);
  const { additionalListeners = [], preserveClientIP } = spec.controlPlaneLoadBalancer;
  const kind = { Type: "network", IpAddressType: vpc.ipv6 && "dualstack" };
  const made = await elb("CreateLoadBalancer", { Name, ...kind, ...common });
  const [[LoadBalancerArn], [dnsName], { Tags }] = [made("LoadBalancerArn"), made("DNSName"), common];
  const groups = [];
  for (const [index, { port: Port }] of [{ port: 6443 }, ...additionalListeners].entries()) {
    const group = await elb("CreateTargetGroup", {
      Name: `${index === 0 ? "apiserver-target" : "additional-listener"}-${randomUUID().slice(0, 5)}`,
      VpcId: vpc.id,
      Protocol: "TCP",
      Port,
      IpAddressType: vpc.ipv6 ? "ipv6" : "ipv4",
      HealthCheckProtocol: "TCP",
      HealthCheckPort: Port,
      HealthCheckIntervalSeconds: 5,
      HealthCheckTimeoutSeconds: 4,
      HealthyThresholdCount: 2,
      UnhealthyThresholdCount: 6,
      Tags,
    });
    const [TargetGroupArn] = group("TargetGroupArn");
    const Attributes = tagList({
      "target_health_state.unhealthy.connection_termination.enabled": "false",
      "target_health_state.unhealthy.draining_interval_seconds": "300",
      ...(!preserveClientIP && { "preserve_client_ip.enabled": "false" }),
    });
    await elb("ModifyTargetGroupAttributes", { TargetGroupArn, Attributes });
    const DefaultActions = [{ Type: "forward", TargetGroupArn }];
    await elb("CreateListener", { LoadBalancerArn, Protocol: "TCP", Port, DefaultActions, Tags });
    groups.push({ TargetGroupArn, Port });
  }
  async function register(Id) {
    for (const { TargetGroupArn, Port } of groups)
      await elb("RegisterTargets", { TargetGroupArn, Targets: [{ Id, Port }] });
  }
  return { arn: LoadBalancerArn, dnsName, register };
}

async function makeBalancer(scope, network, groups) {
  const { loadBalancerType, scheme } = scope.spec.controlPlaneLoadBalancer;
  const classic = loadBalancerType === "classic";
  const name = `${classic ? "" : `${scope.namespace}-`}${scope.name}-apiserver`;
  const subnets = network.subnets.filter(({ isPublic }) => isPublic !== (scheme === "internal"));
  const subnetIds = subnets.map(({ resourceID }) => resourceID);
  const [securityGroupIds, tags] = [[groups["apiserver-lb"].id], scope.tags("apiserver", name)];
  const request = { name, Scheme: scheme, Subnets: subnetIds, SecurityGroups: securityGroupIds, Tags: tagList(tags) };
  const made = await (classic ? makeClassic : makeNlb)(scope, request, network);
  const availabilityZones = subnets.map(({ availabilityZone }) => availabilityZone);
  return { ...made, name, scheme, loadBalancerType, subnetIds, securityGroupIds, availabilityZones, tags };
}

async function makeBucket({ moto, tags, spec: { s3Bucket } }) {
  const put = (query, body?) => sendToMoto(`${moto.url}/${s3Bucket.name}${query}`, "s3", { method: "PUT", body });
  const statement = (Sid, Effect, principal, action, keys) => ({
    Sid,
    Effect,
    Principal: { AWS: [principal] },
    Action: [action],
    Resource: [`arn:aws:s3:::${s3Bucket.name}/${keys}`],
  });
  const reader = (Sid, role, keys) =>
    statement(Sid, "Allow", `arn:aws:iam::123456789012:role/${role}`, "s3:GetObject", keys);
  const Statement = [
    {
      ...statement("ForceSSLOnlyAccess", "Deny", "*", "s3:*", "*"),
      Condition: { Bool: { "aws:SecureTransport": false } },
    },
    reader("control-plane", s3Bucket.controlPlaneIAMInstanceProfile, "control-plane/*"),
    ...s3Bucket.nodesIAMInstanceProfiles.flatMap((role) =>
      ["node/*", "machine-pool/*"].map((keys) => reader(role, role, keys)),
    ),
  ];
  const tagSet = tagList(tags("node")).map(({ Key, Value }) => `<Tag><Key>${Key}</Key><Value>${Value}</Value></Tag>`);
  await put("");
  await put("?tagging", Buffer.from(`<Tagging><TagSet>${tagSet.join("")}</TagSet></Tagging>`));
  await put("?policy", Buffer.from(JSON.stringify({ Version: "2012-10-17", Statement })));
}

/** Resolves with a merge patch for the AWSMachine, whose `status` is to be written apart. */
async function launch({ ec2, tags, name, namespace }, { subnets, vpc }, groups, register, machine) {
  const role = machine.controlPlane ? "control-plane" : "node";
  const own = {
    ...tags(role, machine.name),
    [`kubernetes.io/cluster/${name}`]: "owned",
    MachineName: `${namespace}/${machine.name}`,
  };
  const subnet = subnets.find(({ isPublic }) => !isPublic);
  const roles = ["node", "lb", ...(machine.controlPlane ? ["controlplane"] : [])];
  const place = { DeviceIndex: 0, SubnetId: subnet.resourceID, Groups: roles.map((one) => groups[one].id) };
  const { Instances } = await ec2("RunInstances", {
    ImageId: "ami-000000000000000a2",
    InstanceType: "t3.large",
    MinCount: 1,
    MaxCount: 1,
    NetworkInterfaces: [{ ...place, ...(vpc.ipv6 && { PrimaryIpv6: true, Ipv6AddressCount: 1 }) }],
    TagSpecifications: ["instance", "volume", "network-interface"].flatMap(
      (type) => tagged(type, own).TagSpecifications,
    ),
  });
  const [{ InstanceId: instanceID }] = Instances;
  if (machine.controlPlane) await register(instanceID);
  return {
    metadata: { finalizers: ["awsmachine.infrastructure.cluster.x-k8s.io"] },
    spec: { instanceID, providerID: `aws:///${subnet.availabilityZone}/${instanceID}` },
    status: { ready: true, instanceState: "running", conditions: met("Ready", "InstanceReady") },
  };
}

/**
 * `spec` is the AWSCluster's as its author wrote it, and must list its subnets. Resolves with the AWSCluster as CAPA
 * leaves it, and `launch({ name, controlPlane })`, which makes an instance in it.
 */
export async function buildAsCapa(
  moto,
  { name = "demo", namespace = "default", apiServerPort = 6443, spec: declared },
) {
  const spec = {
    region: "us-east-1",
    identityRef: { kind: "AWSClusterControllerIdentity", name: "default" },
    bastion: { enabled: false, allowedCIDRBlocks: EVERYONE },
    ...declared,
    controlPlaneLoadBalancer: {
      loadBalancerType: "classic",
      scheme: "internet-facing",
      crossZoneLoadBalancing: false,
      ...declared.controlPlaneLoadBalancer,
    },
  };
  const tags = (role, Name?) => ({
    ...(Name && { Name }),
    ...spec.additionalTags,
    [`${PREFIX}/cluster/${name}`]: "owned",
    [`${PREFIX}/role`]: role,
  });
  const ec2 = (action, input) => callEc2(moto, action, input);
  const scope = { moto, ec2, tags, name, namespace, spec, port: apiServerPort };

  const network = await (spec.network.vpc?.id ? describeNetwork(scope) : makeNetwork(scope));
  const natGatewaysIPs = await natAddresses(scope, network);
  const securityGroups = await makeGroups(scope, network, natGatewaysIPs);
  const { register, ...apiServerElb } = await makeBalancer(scope, network, securityGroups);
  if (spec.s3Bucket) await makeBucket(scope);

  const zones = network.subnets.filter(({ isPublic }) => !isPublic).map(({ availabilityZone }) => availabilityZone);
  const vpc = { availabilityZoneSelection: "Ordered", availabilityZoneUsageLimit: 3, ...network.vpc };
  const infra = {
    apiVersion: "infrastructure.cluster.x-k8s.io/v1beta2",
    kind: "AWSCluster",
    metadata: { name, namespace, finalizers: ["awscluster.infrastructure.cluster.x-k8s.io"] },
    spec: {
      ...spec,
      network: { cni: { cniIngressRules: CALICO }, ...spec.network, vpc, subnets: network.subnets },
      controlPlaneEndpoint: { host: apiServerElb.dnsName, port: apiServerPort },
    },
    status: {
      ready: true,
      networkStatus: { securityGroups, apiServerElb, natGatewaysIPs },
      failureDomains: Object.fromEntries(
        zones.map((zone) => [zone, { controlPlane: apiServerElb.availabilityZones.includes(zone) }]),
      ),
      conditions: met("Ready", "LoadBalancerReady", "S3BucketCreated"),
    },
  };
  return { infra, launch: (machine) => launch(scope, network, securityGroups, register, machine) };
}
