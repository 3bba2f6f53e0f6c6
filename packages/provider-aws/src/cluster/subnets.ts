import type { RouteTable, Subnet as Ec2Subnet, Vpc } from "@aws-sdk/client-ec2";
import { isInRegularZone, type SubnetSpec, subnetIDOf } from "../api/network.ts";
import { filter } from "../aws/client.ts";
import { invalid } from "../aws/errors.ts";
import { isForPods, Tag } from "../tags.ts";
import { type Inventory, createdResource, KINDS } from "./inventory.ts";
import { canonical, chooseZones, defaultSubnets, freeIpv6Block, subnetName } from "./layout.ts";
import { isOurs, ensureTags, make, type Part, type CloudResource, Waiting, type MutableClusterScope } from "./scope.ts";
import { ipv6BlockOf } from "./vpc.ts";

/** One that the cluster uses. */
export interface Subnet extends CloudResource<Ec2Subnet> {
  declared: SubnetSpec;
  zone: string;
  isPublic: boolean;
  ipv6Block: string | undefined;
  /** In a local or Wavelength zone, and so used only by machines that name it. */
  atEdge: boolean;
  forPods: boolean;
}

const ipv6Of = ({ Ipv6CidrBlockAssociationSet = [] }: Ec2Subnet) => Ipv6CidrBlockAssociationSet[0]?.Ipv6CidrBlock;

export const tableOf = ({ routeTables }: Inventory, subnetID: string): CloudResource<RouteTable> | undefined =>
  routeTables.find(({ raw }) => raw.Associations?.some(({ SubnetId }) => SubnetId === subnetID));

function leadsToInternet(found: Inventory, subnet: CloudResource<Ec2Subnet>): boolean {
  const isMain = ({ raw }: CloudResource<RouteTable>) =>
    raw.VpcId === subnet.raw.VpcId && raw.Associations?.some(({ Main }) => Main);
  const table = tableOf(found, subnet.id) ?? found.routeTables.find(isMain);
  return table?.raw.Routes?.some(({ GatewayId }) => GatewayId?.startsWith("igw-")) ?? false;
}

async function wantedIn(scope: MutableClusterScope, vpc: CloudResource<Vpc>): Promise<SubnetSpec[]> {
  const { subnets = [], vpc: options = {} } = scope.spec.network ?? {};
  if (subnets.length > 0) return subnets;
  if (!isOurs(vpc)) throw invalid(`${vpc.title} is yours, so list the subnets to use in spec.network.subnets`);
  const { AvailabilityZones = [] } = await scope.aws.ec2("DescribeAvailabilityZones", {
    Filters: [filter("state", "available"), filter("zone-type", "availability-zone")],
  });
  const zones = AvailabilityZones.map(({ ZoneName }) => ZoneName!);
  return defaultSubnets(scope.name, vpc.raw.CidrBlock!, chooseZones(zones, options, scope.identity), options);
}

function partFor({ name }: MutableClusterScope, declared: SubnetSpec, block: string, zone: string | undefined): Part {
  const { id, isPublic = false } = declared;
  return {
    key: `subnet/${block}`,
    title: `the subnet ${block}`,
    name: subnetIDOf({ id }) ? subnetName(name, isPublic, zone) : id,
    role: isPublic ? "public" : "private",
    tags: {
      // By these the cloud controller chooses subnets for a Service's balancer.
      ...(isInRegularZone(declared) && { [`kubernetes.io/role/${isPublic ? "elb" : "internal-elb"}`]: "1" }),
      [Tag.cloudProvider(name)]: "owned",
      ...declared.tags,
    },
  };
}

async function create(scope: MutableClusterScope, found: Inventory, vpc: CloudResource<Vpc>, declared: SubnetSpec) {
  const { cidrBlock = "", availabilityZone, ipv6CidrBlock, isIpv6 } = declared;
  const key = `subnet/${canonical(cidrBlock || "0.0.0.0/0")}`;
  const id = subnetIDOf(declared);
  if (id && scope.creates.pending(key)) throw new Waiting(`AWS to show subnet ${id}`);
  if (!isOurs(vpc) || !cidrBlock || !availabilityZone)
    throw invalid(`The subnet ${id ?? cidrBlock} is not in ${vpc.title}`);
  const vpcBlock = ipv6BlockOf(vpc);
  if (isIpv6 && !vpcBlock) throw invalid(`The subnet ${declared.id} is to have IPv6, so set spec.network.vpc.ipv6`);

  const taken = [
    ...found.subnets.map(({ raw }) => ipv6Of(raw)),
    ...(scope.spec.network?.subnets ?? []).map((other) => other.ipv6CidrBlock),
  ];
  const part = partFor(scope, declared, canonical(cidrBlock), availabilityZone);
  const { Subnet: made } = await make(scope, part, ({ tagged }) =>
    scope.aws.ec2("CreateSubnet", {
      VpcId: vpc.id,
      CidrBlock: cidrBlock,
      AvailabilityZone: availabilityZone,
      Ipv6CidrBlock: ipv6CidrBlock || (isIpv6 ? freeIpv6Block(vpcBlock!, taken) : undefined),
      TagSpecifications: tagged("subnet"),
    }),
  );
  const subnet = createdResource(KINDS.subnet, made!);
  found.subnets.push(subnet);
  return subnet;
}

/** AWS takes one attribute in a call. */
async function ensureAttributes(
  { aws, spec }: MutableClusterScope,
  { id: SubnetId, raw, isPublic, ipv6Block }: Subnet,
) {
  const hostnames = spec.network?.vpc?.privateDnsHostnameTypeOnLaunch;
  if ((raw.MapPublicIpOnLaunch ?? false) !== isPublic)
    await aws.ec2("ModifySubnetAttribute", { SubnetId, MapPublicIpOnLaunch: { Value: isPublic } });
  if (ipv6Block && !raw.AssignIpv6AddressOnCreation)
    await aws.ec2("ModifySubnetAttribute", { SubnetId, AssignIpv6AddressOnCreation: { Value: true } });
  if (hostnames && raw.PrivateDnsNameOptionsOnLaunch?.HostnameType !== hostnames)
    await aws.ec2("ModifySubnetAttribute", { SubnetId, PrivateDnsHostnameTypeOnLaunch: hostnames });
}

function existing(found: Inventory, vpc: CloudResource<Vpc>, declared: SubnetSpec) {
  const inVpc = found.subnets.filter(({ raw }) => raw.VpcId === vpc.id);
  const block = declared.cidrBlock && canonical(declared.cidrBlock);
  return inVpc.find(({ id }) => id === subnetIDOf(declared)) ?? inVpc.find(({ raw }) => raw.CidrBlock === block);
}

export async function ensureSubnets(
  scope: MutableClusterScope,
  found: Inventory,
  vpc: CloudResource<Vpc>,
): Promise<Subnet[]> {
  const subnets: Subnet[] = [];
  for (const declared of await wantedIn(scope, vpc)) {
    const known = existing(found, vpc, declared);
    const resource = known ?? (await create(scope, found, vpc, declared));
    const zone = resource.raw.AvailabilityZone!;
    // An entry with only an ID says nothing of what the subnet is.
    const isPublic = declared.isPublic ?? leadsToInternet(found, resource);
    const subnet: Subnet = {
      ...resource,
      declared,
      zone,
      isPublic: isOurs(resource) ? isPublic : leadsToInternet(found, resource),
      ipv6Block: ipv6Of(resource.raw),
      atEdge: zone.slice(0, -1) !== scope.aws.region,
      forPods: isForPods(declared.tags),
    };
    if (known) await ensureTags(scope, known, partFor(scope, { ...declared, isPublic }, known.raw.CidrBlock!, zone));
    if (isOurs(subnet)) await ensureAttributes(scope, subnet);
    subnets.push(subnet);
  }
  return subnets;
}

/** Its entry in the spec, with what AWS says of it. */
export const entryOf = ({ declared, id, raw, zone, isPublic, ipv6Block, atEdge }: Subnet): SubnetSpec => ({
  ...declared,
  resourceID: id,
  cidrBlock: declared.cidrBlock || raw.CidrBlock,
  availabilityZone: zone,
  isPublic,
  ...(ipv6Block && { isIpv6: true, ipv6CidrBlock: declared.ipv6CidrBlock || ipv6Block }),
  ...(atEdge && { zoneType: declared.zoneType || (zone.includes("-wl") ? "wavelength-zone" : "local-zone") }),
});
