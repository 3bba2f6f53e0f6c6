// The internet, egress-only and NAT gateways of a managed VPC.

import type { Address, NatGateway, Vpc } from "@aws-sdk/client-ec2";
import { ProviderError } from "@ironherd/core/provider";
import { type Inventory, createdResource, KINDS } from "./inventory.ts";
import {
  isOurs,
  ensureTags,
  make,
  type Part,
  partOf,
  type CloudResource,
  Waiting,
  type MutableClusterScope,
} from "./scope.ts";
import type { Subnet } from "./subnets.ts";
import { ipv6BlockOf } from "./vpc.ts";

export interface Gateways {
  internet?: string;
  egressOnly?: string;
  /** By zone. */
  nat: Map<string, CloudResource<NatGateway>>;
  /** The addresses of the NAT gateways in the zones of the cluster's private subnets. */
  publicIPs: string[];
  /** Those of every NAT gateway that the cluster may use. */
  allPublicIPs: string[];
}

async function internetGateway(
  scope: MutableClusterScope,
  { internetGateways }: Inventory,
  VpcId: string,
): Promise<string> {
  const { aws, name } = scope;
  const part = { key: "internet-gateway", title: "the internet gateway", name: `${name}-igw`, role: "common" };
  const attached = internetGateways.find(({ raw }) => raw.Attachments?.some((to) => to.VpcId === VpcId));
  const spares = internetGateways.filter((gateway) => isOurs(gateway) && !gateway.raw.Attachments?.length);
  const known = attached ?? spares.shift();
  for (const duplicate of spares) await aws.ec2("DeleteInternetGateway", { InternetGatewayId: duplicate.id });
  if (known) await ensureTags(scope, known, part);
  if (attached) return attached.id;

  const create = () =>
    make(scope, part, ({ tagged }) =>
      aws.ec2("CreateInternetGateway", { TagSpecifications: tagged("internet-gateway") }),
    );
  const InternetGatewayId = known?.id ?? (await create()).InternetGateway!.InternetGatewayId!;
  await aws.ec2("AttachInternetGateway", { InternetGatewayId, VpcId });
  return InternetGatewayId;
}

async function egressGateway(
  scope: MutableClusterScope,
  { egressGateways: [known] }: Inventory,
  VpcId: string,
): Promise<string> {
  const part = { key: "egress-gateway", title: "the egress-only gateway", name: `${scope.name}-eigw`, role: "common" };
  if (known) await ensureTags(scope, known, part);
  if (known) return known.id;
  const made = await make(scope, part, ({ token, tagged }) =>
    scope.aws.ec2("CreateEgressOnlyInternetGateway", {
      VpcId,
      ClientToken: token,
      TagSpecifications: tagged("egress-only-internet-gateway"),
    }),
  );
  return made.EgressOnlyInternetGateway!.EgressOnlyInternetGatewayId!;
}

const uses = ({ raw }: CloudResource<NatGateway>, { id }: CloudResource<Address>) =>
  raw.State !== "failed" && raw.NatGatewayAddresses?.some(({ AllocationId }) => AllocationId === id);

/** The address of a zone's gateway. Undefined where the gateway has one that is not ours. */
async function addressFor(
  scope: MutableClusterScope,
  found: Inventory,
  zone: string,
  gateway: CloudResource<NatGateway> | undefined,
) {
  const { aws, name } = scope;
  const part = { key: `address/${zone}`, title: `the address in ${zone}`, name: `${name}-eip-common`, role: "common" };
  const isFree = (address: CloudResource<Address>) => !found.natGateways.some((other) => uses(other, address));
  const spares = found.addresses.filter((one) => isOurs(one) && partOf(one) === part.key && isFree(one));
  const known = gateway ? found.addresses.find((address) => uses(gateway, address)) : spares.shift();
  // Duplicates are released only once the gateway is visible, because until then it may be using any of them.
  if (gateway && known) for (const duplicate of spares) await aws.ec2("ReleaseAddress", { AllocationId: duplicate.id });
  if (known) await ensureTags(scope, known, part);
  if (known || gateway) return known;
  // A gateway that has been deleted keeps its address for a while.
  if (found.addresses.some((address) => partOf(address) === part.key)) throw new Waiting(`${part.title} to be free`);
  const made = await make(scope, part, ({ tagged }) =>
    aws.ec2("AllocateAddress", { Domain: "vpc", TagSpecifications: tagged("elastic-ip") }),
  );
  return createdResource<Address>(KINDS.address, made);
}

async function natGateway(scope: MutableClusterScope, found: Inventory, zone: string, candidates: Subnet[]) {
  const part: Part = {
    key: `nat/${zone}`,
    title: `the NAT gateway in ${zone}`,
    name: `${scope.name}-nat`,
    role: "common",
  };
  const inZone = found.natGateways.filter(
    (gateway) => isOurs(gateway) && candidates.some(({ id }) => id === gateway.raw.SubnetId),
  );
  const inState = (state: string) => inZone.filter(({ raw }) => raw.State === state);
  const [known, ...duplicates] = [...inState("available"), ...inState("pending")];
  for (const duplicate of duplicates.filter((other) => partOf(other) === part.key))
    await scope.aws.ec2("DeleteNatGateway", { NatGatewayId: duplicate.id });
  // AWS removes a failed gateway itself. Another is created once the settling time is over.
  const [failed] = inState("failed");
  if (failed && !known && scope.creates.pending(part.key))
    throw new ProviderError("NoCapacity", `${failed.title} has failed: ${failed.raw.FailureMessage}`);

  const address = await addressFor(scope, found, zone, known);
  if (known) await ensureTags(scope, known, part);
  const create = async () => {
    const made = await make(scope, part, ({ token, tagged }) =>
      scope.aws.ec2("CreateNatGateway", {
        SubnetId: candidates[0]!.id,
        AllocationId: address!.id,
        ClientToken: token,
        TagSpecifications: tagged("natgateway"),
      }),
    );
    return createdResource(KINDS.natGateway, made.NatGateway!);
  };
  const gateway = known ?? (await create());
  return { gateway, publicIP: address?.raw.PublicIp ?? gateway.raw.NatGatewayAddresses?.[0]?.PublicIp };
}

export async function ensureGateways(
  scope: MutableClusterScope,
  found: Inventory,
  vpc: CloudResource<Vpc>,
  subnets: Subnet[],
) {
  const gateways: Gateways = { nat: new Map(), publicIPs: [], allPublicIPs: [] };
  const candidates = subnets.filter(({ isPublic, atEdge, forPods }) => isPublic && !atEdge && !forPods);
  const serving = candidates.filter(({ zone }) =>
    subnets.some((other) => other.zone === zone && !other.isPublic && !other.forPods),
  );
  const hasGateway =
    ({ id }: Subnet) =>
    (gateway: CloudResource<NatGateway>) =>
      gateway.raw.SubnetId === id;
  if (!isOurs(vpc)) {
    const addressesOf = (nats: CloudResource<NatGateway>[]) =>
      nats.flatMap(({ raw }) => raw.NatGatewayAddresses?.flatMap(({ PublicIp }) => PublicIp ?? []) ?? []).toSorted();
    const listed = serving.flatMap((subnet) => found.natGateways.filter(hasGateway(subnet)));
    return { ...gateways, publicIPs: addressesOf(listed), allPublicIPs: addressesOf(found.natGateways) };
  }
  gateways.internet = await internetGateway(scope, found, vpc.id);
  if (ipv6BlockOf(vpc)) gateways.egressOnly = await egressGateway(scope, found, vpc.id);
  if (subnets.every(({ isPublic }) => isPublic)) return gateways;

  // Where no zone has both sorts of subnet, one gateway serves all. One that exists in another zone stays in use.
  const needed = serving.length > 0 ? serving : candidates.slice(0, 1);
  const isAvailable = (gateway: CloudResource<NatGateway>) => isOurs(gateway) && gateway.raw.State === "available";
  const used = candidates.filter(
    (subnet) => needed.includes(subnet) || found.natGateways.filter(isAvailable).some(hasGateway(subnet)),
  );
  // A private subnet without a gateway in its zone is routed to the first one.
  const isRemote = ({ isPublic, zone }: Subnet) => !isPublic && !used.some((subnet) => subnet.zone === zone);
  const fallback = subnets.some(isRemote) ? used.slice(0, 1) : [];
  for (const zone of new Set(used.map((subnet) => subnet.zone))) {
    const inZone = candidates.filter((subnet) => subnet.zone === zone);
    const { gateway, publicIP } = await natGateway(scope, found, zone, inZone);
    gateways.nat.set(zone, gateway);
    if (publicIP) gateways.allPublicIPs.push(publicIP);
    if (publicIP && [...needed, ...fallback].some((subnet) => subnet.zone === zone)) gateways.publicIPs.push(publicIP);
  }
  return gateways;
}
