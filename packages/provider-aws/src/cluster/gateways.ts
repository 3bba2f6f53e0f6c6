// The ways out of a VPC of ours.

import type { Address, NatGateway, Vpc } from "@aws-sdk/client-ec2";
import { ProviderError } from "@ironherd/core/provider";
import { type Inventory, justMade, KINDS } from "./inventory.ts";
import { isOurs, keepTags, make, type Part, partOf, type Thing, Waiting, type Works } from "./site.ts";
import type { Subnet } from "./subnets.ts";
import { ipv6BlockOf } from "./vpc.ts";

export interface Gateways {
  internet?: string;
  egressOnly?: string;
  /** By zone. */
  nat: Map<string, Thing<NatGateway>>;
  /** What the world sees of the private subnets. */
  publicIPs: string[];
}

async function internetGateway(works: Works, { internetGateways }: Inventory, VpcId: string): Promise<string> {
  const { aws, name } = works;
  const part = { key: "internet-gateway", title: "the internet gateway", name: `${name}-igw`, role: "common" };
  const attached = internetGateways.find(({ raw }) => raw.Attachments?.some((to) => to.VpcId === VpcId));
  const spares = internetGateways.filter((gateway) => isOurs(gateway) && !gateway.raw.Attachments?.length);
  const known = attached ?? spares.shift();
  for (const twin of spares) await aws.ec2("DeleteInternetGateway", { InternetGatewayId: twin.id });
  if (known) await keepTags(works, known, part);
  if (attached) return attached.id;

  const create = () =>
    make(works, part, ({ tagged }) =>
      aws.ec2("CreateInternetGateway", { TagSpecifications: tagged("internet-gateway") }),
    );
  const InternetGatewayId = known?.id ?? (await create()).InternetGateway!.InternetGatewayId!;
  await aws.ec2("AttachInternetGateway", { InternetGatewayId, VpcId });
  return InternetGatewayId;
}

async function egressGateway(works: Works, { egressGateways: [known] }: Inventory, VpcId: string): Promise<string> {
  const part = { key: "egress-gateway", title: "the egress-only gateway", name: `${works.name}-eigw`, role: "common" };
  if (known) await keepTags(works, known, part);
  if (known) return known.id;
  const made = await make(works, part, ({ token, tagged }) =>
    works.aws.ec2("CreateEgressOnlyInternetGateway", {
      VpcId,
      ClientToken: token,
      TagSpecifications: tagged("egress-only-internet-gateway"),
    }),
  );
  return made.EgressOnlyInternetGateway!.EgressOnlyInternetGatewayId!;
}

const uses = ({ raw }: Thing<NatGateway>, { id }: Thing<Address>) =>
  raw.State !== "failed" && raw.NatGatewayAddresses?.some(({ AllocationId }) => AllocationId === id);

/** The address of a zone's gateway. Undefined where the gateway has one that is not ours. */
async function addressFor(works: Works, found: Inventory, zone: string, gateway: Thing<NatGateway> | undefined) {
  const { aws, name } = works;
  const part = { key: `address/${zone}`, title: `the address in ${zone}`, name: `${name}-eip-common`, role: "common" };
  const isFree = (address: Thing<Address>) => !found.natGateways.some((other) => uses(other, address));
  const spares = found.addresses.filter((one) => isOurs(one) && partOf(one) === part.key && isFree(one));
  const known = gateway ? found.addresses.find((address) => uses(gateway, address)) : spares.shift();
  // Without a gateway in sight, either twin may be the one that it was made with.
  if (gateway && known) for (const twin of spares) await aws.ec2("ReleaseAddress", { AllocationId: twin.id });
  if (known) await keepTags(works, known, part);
  if (known || gateway) return known;
  // A gateway that has been deleted keeps its address for a while.
  if (found.addresses.some((address) => partOf(address) === part.key)) throw new Waiting(`${part.title} to be free`);
  const made = await make(works, part, ({ tagged }) =>
    aws.ec2("AllocateAddress", { Domain: "vpc", TagSpecifications: tagged("elastic-ip") }),
  );
  return justMade<Address>(KINDS.address, made);
}

async function natGateway(works: Works, found: Inventory, zone: string, homes: Subnet[]) {
  const part: Part = {
    key: `nat/${zone}`,
    title: `the NAT gateway in ${zone}`,
    name: `${works.name}-nat`,
    role: "common",
  };
  const inZone = found.natGateways.filter(
    (gateway) => isOurs(gateway) && homes.some(({ id }) => id === gateway.raw.SubnetId),
  );
  const inState = (state: string) => inZone.filter(({ raw }) => raw.State === state);
  const [known, ...twins] = [...inState("available"), ...inState("pending")];
  for (const twin of twins.filter((other) => partOf(other) === part.key))
    await works.aws.ec2("DeleteNatGateway", { NatGatewayId: twin.id });
  // AWS clears a failed one away by itself, and another is tried once the settling time is over.
  const [failed] = inState("failed");
  if (failed && !known && works.creates.pending(part.key))
    throw new ProviderError("NoCapacity", `${failed.title} has failed: ${failed.raw.FailureMessage}`);

  const address = await addressFor(works, found, zone, known);
  if (known) await keepTags(works, known, part);
  const create = async () => {
    const made = await make(works, part, ({ token, tagged }) =>
      works.aws.ec2("CreateNatGateway", {
        SubnetId: homes[0]!.id,
        AllocationId: address!.id,
        ClientToken: token,
        TagSpecifications: tagged("natgateway"),
      }),
    );
    return justMade(KINDS.natGateway, made.NatGateway!);
  };
  const gateway = known ?? (await create());
  return { gateway, publicIP: address?.raw.PublicIp ?? gateway.raw.NatGatewayAddresses?.[0]?.PublicIp };
}

export async function ensureGateways(works: Works, found: Inventory, vpc: Thing<Vpc>, subnets: Subnet[]) {
  const gateways: Gateways = { nat: new Map(), publicIPs: [] };
  if (!isOurs(vpc)) {
    const addresses = found.natGateways.flatMap(({ raw }) => raw.NatGatewayAddresses ?? []);
    return { ...gateways, publicIPs: addresses.flatMap(({ PublicIp }) => PublicIp ?? []).toSorted() };
  }
  gateways.internet = await internetGateway(works, found, vpc.id);
  if (ipv6BlockOf(vpc)) gateways.egressOnly = await egressGateway(works, found, vpc.id);
  if (subnets.every(({ isPublic }) => isPublic)) return gateways;

  const homes = subnets.filter(({ isPublic, atEdge }) => isPublic && !atEdge);
  for (const zone of new Set(homes.map((subnet) => subnet.zone))) {
    const inZone = homes.filter((subnet) => subnet.zone === zone);
    const { gateway, publicIP } = await natGateway(works, found, zone, inZone);
    gateways.nat.set(zone, gateway);
    if (publicIP) gateways.publicIPs.push(publicIP);
  }
  return gateways;
}
