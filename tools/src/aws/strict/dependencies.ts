// AWS refuses to delete what is in use, and moto mostly does not.

import type { Element } from "@xmldom/xmldom";
import { isGone } from "../holdings.ts";
import { type Ask, ec2Query, Refusal } from "./query.ts";
import { parseXml, select, textAt } from "./xml.ts";

/** Whether anything of one kind uses the thing with this ID. */
type Use = (id: string, ask: Ask) => Promise<boolean>;

const mentions = (item: Element, path: string, id: string) =>
  select(item, path).some(({ textContent }) => textContent?.includes(id));

const inEc2 =
  (action: string, items: string, field: string, counts = (_item: Element) => true): Use =>
  async (id, ask) =>
    select(parseXml((await ask(ec2Query(action, {}))).body), items).some(
      (item) => !isGone(item) && counts(item) && mentions(item, field, id),
    );

/** By filter, since a listing of all instances is slow. */
const instances =
  (filter: string): Use =>
  async (id, ask) => {
    const { body } = await ask(ec2Query("DescribeInstances", { "Filter.1.Name": filter, "Filter.1.Value.1": id }));
    return select(parseXml(body), "reservationSet/item/instancesSet/item").some((item) => !isGone(item));
  };

const balancers: Use = async (id, ask) => {
  for (const Version of ["2012-06-01", "2015-12-01"]) {
    const query = new URLSearchParams({ Action: "DescribeLoadBalancers", Version });
    if ((await ask(query, "elasticloadbalancing")).body.includes(`>${id}<`)) return true;
  }
  return false;
};

const natGateways = (field: string) => inEc2("DescribeNatGateways", "natGatewaySet/item", field);

const groups = (field: string, counts: (item: Element) => boolean) =>
  inEc2("DescribeSecurityGroups", "securityGroupInfo/item", field, counts);

/** For each action: the parameter that names the thing, what may be using it, and the error. */
const RULES: Record<string, { param: string; uses: Use[]; code?: string }> = {
  DeleteSubnet: { param: "SubnetId", uses: [instances("subnet-id"), natGateways("subnetId"), balancers] },
  DeleteSecurityGroup: {
    param: "GroupId",
    uses: [
      instances("instance.group-id"),
      balancers,
      (id, ask) => groups("ipPermissions", (item) => textAt(item, "groupId") !== id)(id, ask),
    ],
  },
  ReleaseAddress: {
    param: "AllocationId",
    uses: [natGateways("natGatewayAddressSet")],
    code: "InvalidIPAddress.InUse",
  },
  DetachInternetGateway: { param: "VpcId", uses: [natGateways("vpcId"), balancers] },
  DeleteVpc: {
    param: "VpcId",
    uses: [
      groups("vpcId", (item) => textAt(item, "groupName") !== "default"),
      inEc2("DescribeSubnets", "subnetSet/item", "vpcId"),
      inEc2("DescribeVpcEndpoints", "vpcEndpointSet/item", "vpcId"),
      inEc2("DescribeInternetGateways", "internetGatewaySet/item", "attachmentSet"),
      inEc2("DescribeEgressOnlyInternetGateways", "egressOnlyInternetGatewaySet/item", "attachmentSet"),
    ],
  },
};

/** AWS ends a subnet's association with its route table when the subnet is deleted. */
async function disassociate(subnetID: string, ask: Ask): Promise<void> {
  const listing = parseXml((await ask(ec2Query("DescribeRouteTables", {}))).body);
  for (const link of select(listing, "routeTableSet/item/associationSet/item")) {
    if (textAt(link, "subnetId") !== subnetID) continue;
    await ask(ec2Query("DisassociateRouteTable", { AssociationId: textAt(link, "routeTableAssociationId") }));
  }
}

export async function checkDependencies(params: URLSearchParams, ask: Ask): Promise<void> {
  const action = params.get("Action") ?? "";
  const rule = RULES[action];
  const id = rule && params.get(rule.param);
  if (!id) return;
  for (const isUsed of rule.uses)
    if (await isUsed(id, ask)) throw new Refusal(rule.code ?? "DependencyViolation", `${id} has dependencies`);
  if (action === "DeleteSubnet") await disassociate(id, ask);
}
