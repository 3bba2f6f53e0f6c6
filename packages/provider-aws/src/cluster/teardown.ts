// Deletes a cluster's resources in dependency order, and reports what blocks deletion.

import type { VpcEndpoint } from "@aws-sdk/client-ec2";
import { filter, findInstances } from "../aws/client.ts";
import { codeOf, NOT_FOUND, tolerating, unlessDenied } from "../aws/errors.ts";
import { Tag, tagsOf } from "../tags.ts";
import { adopt } from "./adoption.ts";
import { type Bucket, isOurBucket } from "./bucket.ts";
import { revoke } from "./groups.ts";
import { ec2Resources, type Inventory } from "./inventory.ts";
import { rulesOf } from "./rules.ts";
import { isOurs, ownerOf, partOf, type CloudResource, type MutableClusterScope } from "./scope.ts";

/** AuthFailure is what EC2 says of an address that a gateway still holds. */
const IN_USE = /^(AuthFailure|DependencyViolation|ResourceInUse|InvalidIPAddress\.InUse|InvalidGroup\.InUse)/;

const someOf = (names: string[]) =>
  names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");

export const allResources = (found: Inventory) => [...found.balancers, ...found.targetGroups, ...ec2Resources(found)];

class Teardown {
  readonly #scope: MutableClusterScope;
  readonly #found: Inventory;
  readonly #ownVpcIDs: string[];
  readonly #blocked: CloudResource[] = [];
  #vpcEndpoints: VpcEndpoint[] = [];

  constructor(scope: MutableClusterScope, found: Inventory) {
    this.#scope = scope;
    this.#found = found;
    this.#ownVpcIDs = found.vpcs.filter(isOurs).map(({ id }) => id);
  }

  /** Resolves with what it waits for. */
  async run(bucket: Bucket | undefined, leaveBucket: () => void): Promise<string | undefined> {
    const { aws } = this.#scope;
    const { bastions, natGateways } = this.#found;
    await adopt(this.#scope, this.#found);
    const foreignResources = await this.#foreignResources();
    if (foreignResources.length > 0)
      return `${someOf(foreignResources)} to leave VPC ${this.#ownVpcIDs[0]}, which is the cluster's`;

    // A failed gateway holds nothing, and may be listed for another hour.
    const nats = natGateways.filter((nat) => isOurs(nat) && nat.raw.State !== "failed");
    for (const bastion of bastions.filter(({ raw }) => raw.State?.Name !== "shutting-down"))
      await this.#remove(bastion, () => aws.terminate(bastion.id));
    await this.#balancers();
    for (const nat of nats.filter(({ raw }) => raw.State !== "deleting"))
      await this.#remove(nat, () => aws.ec2("DeleteNatGateway", { NatGatewayId: nat.id }));
    const going = [...bastions, ...nats];
    if (going.length > 0) return `${someOf(going.map(({ title }) => title))} to be deleted`;

    // Before the groups, one of which may hold the record that the bucket is ours.
    if (bucket && isOurBucket(this.#scope.creates, bucket)) await this.#bucket(bucket, leaveBucket);
    await this.#endpoints();
    await this.#groups();
    await this.#network();
    return this.#describeBlocker();
  }

  /** The machines have deleted their data by now, so what the bucket still holds is someone else's. */
  async #bucket(bucket: Bucket, leave: () => void): Promise<void> {
    await this.#remove({ ...bucket, tags: { [Tag.part]: "bucket" } }, async () => {
      const deleted = await this.#scope.aws
        .s3("DeleteBucket", { Bucket: bucket.id })
        .catch(tolerating(/^BucketNotEmpty/));
      if (!deleted) leave();
    });
  }

  /** Upstream's controller makes one for S3. Ironherd makes none, so its role may lack these actions. */
  async #endpoints(): Promise<void> {
    if (this.#ownVpcIDs.length === 0) return;
    const { aws } = this.#scope;
    const Filters = [filter("vpc-id", ...this.#ownVpcIDs)];
    const { VpcEndpoints = [] } = (await aws.ec2("DescribeVpcEndpoints", { Filters }).catch(unlessDenied)) ?? {};
    this.#vpcEndpoints = VpcEndpoints.filter(({ State }) => State?.toLowerCase() !== "deleted");
    const ours = this.#vpcEndpoints.filter((endpoint) => ownerOf(this.#scope, tagsOf(endpoint), true) !== "others");
    const VpcEndpointIds = ours.map(({ VpcEndpointId }) => VpcEndpointId!);
    if (ours.length > 0) await aws.ec2("DeleteVpcEndpoints", { VpcEndpointIds });
  }

  /**
   * Lists other owners' resources in our VPC. Teardown would cut their network long before AWS refused to delete the
   * VPC.
   */
  async #foreignResources(): Promise<string[]> {
    if (this.#ownVpcIDs.length === 0) return [];
    const instances = await findInstances(this.#scope.aws, filter("vpc-id", ...this.#ownVpcIDs));
    const foreignInstances = instances.filter(
      ({ InstanceId, State }) =>
        State?.Name !== "terminated" && !this.#found.bastions.some(({ id }) => id === InstanceId),
    );
    const ofOtherClusters = this.#found.groups.filter(
      (group) => !isOurs(group) && group.tags[Tag.identity] && this.#ownVpcIDs.includes(group.raw.VpcId!),
    );
    return [
      ...foreignInstances.map(({ InstanceId }) => `instance ${InstanceId}`),
      ...ofOtherClusters.map(({ title }) => title),
    ];
  }

  /**
   * Ours, or made from inside the cluster for a Service. The tags of those have no namespace, so they count only in
   * a VPC that is ours.
   */
  #shouldDelete(resource: CloudResource, vpcID: string | undefined): boolean {
    const { name, spec } = this.#scope;
    const { id, tags } = resource;
    if (isOurs(resource)) return true;
    const isOverride = Object.values(spec.network?.securityGroupOverrides ?? {}).includes(id);
    const forService = tags[Tag.cloudProvider(name)] === "owned" || tags["elbv2.k8s.aws/cluster"] === name;
    return forService && !isOverride && !tags[Tag.identity] && this.#ownVpcIDs.includes(vpcID!);
  }

  async #balancers(): Promise<void> {
    const { aws } = this.#scope;
    for (const balancer of this.#found.balancers.filter((one) => this.#shouldDelete(one, one.raw.vpcID))) {
      const { arn, name } = balancer.raw;
      await this.#remove(balancer, () =>
        arn
          ? aws.elbv2("DeleteLoadBalancer", { LoadBalancerArn: arn })
          : aws.elb("DeleteLoadBalancer", { LoadBalancerName: name }),
      );
    }
    for (const group of this.#found.targetGroups.filter((one) => this.#shouldDelete(one, one.raw.VpcId)))
      await this.#remove(group, () => aws.elbv2("DeleteTargetGroup", { TargetGroupArn: group.id }));
  }

  async #groups(): Promise<void> {
    const toDelete = this.#found.groups.filter((group) => this.#shouldDelete(group, group.raw.VpcId));
    // Revoke the rules that refer to each other first, because they block deletion.
    for (const group of toDelete) {
      const namesAnother = ({ source }: { source: string }) =>
        toDelete.some(({ id }) => id === source && id !== group.id);
      await this.#attempt(group, () =>
        revoke(this.#scope, group.id, rulesOf(group.raw.IpPermissions).filter(namesAnother)),
      );
    }
    for (const group of toDelete)
      await this.#remove(group, () => this.#scope.aws.ec2("DeleteSecurityGroup", { GroupId: group.id }));
  }

  async #network(): Promise<void> {
    const { aws } = this.#scope;
    const { addresses, subnets, routeTables, egressGateways, internetGateways, vpcs } = this.#found;
    for (const address of addresses.filter(isOurs))
      await this.#remove(address, () => aws.ec2("ReleaseAddress", { AllocationId: address.id }));
    for (const subnet of subnets.filter(isOurs))
      await this.#remove(subnet, () => aws.ec2("DeleteSubnet", { SubnetId: subnet.id }));
    // Routes and gateways are kept while anything still uses a subnet.
    if (this.#blocked.length > 0) return;

    for (const table of routeTables.filter(isOurs)) {
      const links = table.raw.Associations?.filter(({ Main }) => !Main) ?? [];
      for (const { RouteTableAssociationId: AssociationId } of links)
        await this.#attempt(table, () => aws.ec2("DisassociateRouteTable", { AssociationId }));
      await this.#remove(table, () => aws.ec2("DeleteRouteTable", { RouteTableId: table.id }));
    }
    for (const gateway of egressGateways.filter(isOurs)) {
      const EgressOnlyInternetGatewayId = gateway.id;
      await this.#remove(gateway, () => aws.ec2("DeleteEgressOnlyInternetGateway", { EgressOnlyInternetGatewayId }));
    }
    for (const gateway of internetGateways.filter(isOurs)) {
      const InternetGatewayId = gateway.id;
      await this.#remove(gateway, async () => {
        for (const { VpcId } of gateway.raw.Attachments ?? [])
          await aws.ec2("DetachInternetGateway", { InternetGatewayId, VpcId });
        await aws.ec2("DeleteInternetGateway", { InternetGatewayId });
      });
    }
    if (this.#blocked.length > 0) return;
    for (const vpc of vpcs.filter(isOurs)) await this.#remove(vpc, () => aws.ec2("DeleteVpc", { VpcId: vpc.id }));
  }

  async #remove(resource: CloudResource, remove: () => Promise<unknown>): Promise<void> {
    const part = partOf(resource);
    if ((await this.#attempt(resource, remove)) && part && isOurs(resource)) this.#scope.creates.undone(part);
  }

  /** "Not found" may be eventual consistency, so the next lookup decides whether the resource is gone. */
  async #attempt(resource: CloudResource, change: () => Promise<unknown>): Promise<boolean> {
    try {
      await change();
      return true;
    } catch (error) {
      if (IN_USE.test(codeOf(error))) this.#blocked.push(resource);
      else if (!NOT_FOUND.test(codeOf(error)) && codeOf(error) !== "Gateway.NotAttached") throw error;
      return false;
    }
  }

  async #describeBlocker(): Promise<string | undefined> {
    const [first] = this.#blocked;
    if (!first) return undefined;
    const holders = await this.#holdersOf(first);
    return `${first.title} to be free${holders.length > 0 ? ` of ${someOf(holders)}` : ""}`;
  }

  async #holdersOf({ id }: CloudResource): Promise<string[]> {
    const { groups, subnets, routeTables, balancers, natGateways } = this.#found;
    const field = { sg: "group-id", subnet: "subnet-id", vpc: "vpc-id" }[id.split("-")[0]!];
    if (!field) return [];
    const { NetworkInterfaces = [] } = await this.#scope.aws.ec2("DescribeNetworkInterfaces", {
      Filters: [filter(field, id)],
    });
    const staying = [
      ...balancers
        .filter((one) => !this.#shouldDelete(one, one.raw.vpcID))
        .filter(({ raw }) => [raw.vpcID, ...raw.subnetIDs, ...raw.groupIDs].includes(id)),
      ...natGateways.filter(({ raw }) => raw.SubnetId === id),
      ...subnets.filter(({ raw }) => raw.VpcId === id),
      ...routeTables.filter(({ raw }) => raw.VpcId === id && !raw.Associations?.some(({ Main }) => Main)),
      ...groups
        .filter((group) => !this.#shouldDelete(group, group.raw.VpcId))
        .filter(({ raw }) =>
          raw.VpcId === id
            ? raw.GroupName !== "default"
            : rulesOf(raw.IpPermissions).some(({ source }) => source === id),
        ),
    ];
    return [
      ...staying.filter((resource) => !isOurs(resource)).map(({ title }) => title),
      ...this.#vpcEndpoints.filter(({ VpcId }) => VpcId === id).map(({ VpcEndpointId }) => `endpoint ${VpcEndpointId}`),
      ...NetworkInterfaces.map(
        ({ NetworkInterfaceId, Description }) =>
          `interface ${NetworkInterfaceId}${Description ? ` (${Description})` : ""}`,
      ),
    ];
  }
}

export const tearDown = (
  scope: MutableClusterScope,
  found: Inventory,
  bucket: Bucket | undefined,
  leaveBucket: () => void,
) => new Teardown(scope, found).run(bucket, leaveBucket);
