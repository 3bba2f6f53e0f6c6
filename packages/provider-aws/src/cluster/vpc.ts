import type { Vpc } from "@aws-sdk/client-ec2";
import { invalid } from "../aws/errors.ts";
import { Tag } from "../tags.ts";
import { type Inventory, createdResource, KINDS } from "./inventory.ts";
import { canonical } from "./layout.ts";
import { isOurs, ensureTags, make, type Part, type CloudResource, Waiting, type MutableClusterScope } from "./scope.ts";

export const ipv6BlockOf = ({ raw }: CloudResource<Vpc>) =>
  raw.Ipv6CidrBlockAssociationSet?.find(({ Ipv6CidrBlockState }) => Ipv6CidrBlockState?.State === "associated")
    ?.Ipv6CidrBlock;

function choose({ aws, spec, creates }: MutableClusterScope, found: Inventory): CloudResource<Vpc> | undefined {
  const id = spec.network?.vpc?.id;
  const [builtIn] = [...found.subnets, ...found.groups].filter(isOurs).map(({ raw }) => raw.VpcId);
  if (id && builtIn && builtIn !== id)
    throw invalid(`spec.network.vpc.id cannot be changed: the cluster is in ${builtIn}`);
  const wanted = id ?? builtIn;
  if (wanted === undefined) return found.vpcs[0];
  const vpc = found.vpcs.find((candidate) => candidate.id === wanted);
  if (vpc) return vpc;
  throw creates.pending("vpc")
    ? new Waiting(`AWS to show VPC ${wanted}`)
    : invalid(`The VPC ${wanted} is not in ${aws.account}`);
}

async function create(scope: MutableClusterScope, part: Part): Promise<CloudResource<Vpc>> {
  const { cidrBlock, ipv6 } = scope.spec.network?.vpc ?? {};
  const { Vpc: made } = await make(scope, part, ({ tagged }) =>
    scope.aws.ec2("CreateVpc", {
      CidrBlock: cidrBlock || "10.0.0.0/16",
      ...(ipv6?.poolId
        ? { Ipv6Pool: ipv6.poolId, Ipv6CidrBlock: ipv6.cidrBlock || undefined }
        : { AmazonProvidedIpv6CidrBlock: ipv6 && true }),
      TagSpecifications: tagged("vpc"),
    }),
  );
  return createdResource(KINDS.vpc, made!);
}

/** Nodes are named by the DNS names that these give them. */
async function ensureDns({ aws }: MutableClusterScope, VpcId: string): Promise<void> {
  const support = await aws.ec2("DescribeVpcAttribute", { VpcId, Attribute: "enableDnsSupport" });
  if (!support.EnableDnsSupport?.Value)
    await aws.ec2("ModifyVpcAttribute", { VpcId, EnableDnsSupport: { Value: true } });
  const names = await aws.ec2("DescribeVpcAttribute", { VpcId, Attribute: "enableDnsHostnames" });
  if (!names.EnableDnsHostnames?.Value)
    await aws.ec2("ModifyVpcAttribute", { VpcId, EnableDnsHostnames: { Value: true } });
}

async function ensureSecondaryBlocks({ aws, spec }: MutableClusterScope, { id: VpcId, raw }: CloudResource<Vpc>) {
  for (const { ipv4CidrBlock } of spec.network?.vpc?.secondaryCidrBlocks ?? []) {
    const CidrBlock = canonical(ipv4CidrBlock);
    const states = raw.CidrBlockAssociationSet?.filter((one) => one.CidrBlock === CidrBlock).map(
      ({ CidrBlockState }) => CidrBlockState?.State,
    );
    if (states?.includes("associated")) continue;
    if (!states?.includes("associating")) await aws.ec2("AssociateVpcCidrBlock", { VpcId, CidrBlock });
    throw new Waiting(`${CidrBlock} to be part of the VPC`);
  }
}

/** Finds or creates the cluster's VPC. Deletes a duplicate left by a create that outlasted the settling time. */
export async function chooseVpc(scope: MutableClusterScope, found: Inventory): Promise<CloudResource<Vpc>> {
  const tags = scope.spec.network?.vpc?.tags;
  const part = { key: "vpc", title: "the VPC", name: `${scope.name}-vpc`, role: "common", tags };
  const vpc = choose(scope, found);
  if (!vpc) return create(scope, part);
  for (const duplicate of found.vpcs.filter((other) => other !== vpc && other.tags[Tag.part] === part.key))
    if (isOurs(duplicate)) await scope.aws.ec2("DeleteVpc", { VpcId: duplicate.id });
  await ensureTags(scope, vpc, part);
  return vpc;
}

export async function ensureVpc(scope: MutableClusterScope, vpc: CloudResource<Vpc>): Promise<void> {
  const { cidrBlock, ipv6 } = scope.spec.network?.vpc ?? {};
  if (ipv6 && !vpc.raw.Ipv6CidrBlockAssociationSet?.length)
    throw invalid(`spec.network.vpc.ipv6 is set, but ${vpc.title} was made without IPv6`);
  if (!isOurs(vpc)) return;
  if (cidrBlock && canonical(cidrBlock) !== vpc.raw.CidrBlock)
    throw invalid(`spec.network.vpc.cidrBlock cannot be changed; it is ${vpc.raw.CidrBlock}`);
  if (vpc.raw.State !== "available" || (ipv6 && !ipv6BlockOf(vpc))) throw new Waiting(`${vpc.title} to be available`);
  await ensureDns(scope, vpc.id);
  await ensureSecondaryBlocks(scope, vpc);
}
