// A route table for each subnet of ours, with its default routes. Routes that others add are left.

import type { Route, RouteTable } from "@aws-sdk/client-ec2";
import { Tag } from "../tags.ts";
import { differs } from "./desired-balancer.ts";
import type { Gateways } from "./gateways.ts";
import { type Inventory, createdResource, KINDS } from "./inventory.ts";
import { isOurs, ensureTags, make, partOf, type CloudResource, Waiting, type MutableClusterScope } from "./scope.ts";
import { type Subnet, tableOf } from "./subnets.ts";

type DesiredRoute = Pick<
  Route,
  "DestinationCidrBlock" | "DestinationIpv6CidrBlock" | "GatewayId" | "NatGatewayId" | "EgressOnlyInternetGatewayId"
>;

function defaultRoutes({ isPublic, zone, ipv6Block }: Subnet, { internet, egressOnly, nat }: Gateways): DesiredRoute[] {
  const [ipv4, ipv6] = [{ DestinationCidrBlock: "0.0.0.0/0" }, { DestinationIpv6CidrBlock: "::/0" }];
  if (isPublic) return [ipv4, ...(ipv6Block ? [ipv6] : [])].map((to) => ({ ...to, GatewayId: internet }));
  const [anyGateway] = nat.values();
  const gateway = nat.get(zone) ?? anyGateway;
  if (gateway && gateway.raw.State !== "available") throw new Waiting(`${gateway.title} to be available`);
  return [
    ...(gateway ? [{ ...ipv4, NatGatewayId: gateway.id }] : []),
    ...(ipv6Block && egressOnly ? [{ ...ipv6, EgressOnlyInternetGatewayId: egressOnly }] : []),
  ];
}

/** Any other target, such as a transit gateway or a firewall's endpoint, is the user's choice. */
const leadsToGateway = ({ GatewayId, NatGatewayId, EgressOnlyInternetGatewayId }: Route) =>
  GatewayId?.startsWith("igw-") || Boolean(NatGatewayId ?? EgressOnlyInternetGatewayId);

async function ensureTableRoutes(
  { aws }: MutableClusterScope,
  { id: RouteTableId, raw: { Routes = [] } }: CloudResource<RouteTable>,
  routes: DesiredRoute[],
) {
  const destination = (route: DesiredRoute) => route.DestinationCidrBlock ?? route.DestinationIpv6CidrBlock;
  for (const wanted of routes) {
    const present = Routes.find((route) => destination(route) === destination(wanted));
    if (!present) await aws.ec2("CreateRoute", { RouteTableId, ...wanted });
    else if (leadsToGateway(present) && differs(present, wanted))
      await aws.ec2("ReplaceRoute", { RouteTableId, ...wanted });
  }
}

/** Resolves with the ID of the subnet's table. */
export async function ensureRoutes(scope: MutableClusterScope, found: Inventory, subnet: Subnet, gateways: Gateways) {
  const { aws, name } = scope;
  const current = tableOf(found, subnet.id);
  // Upstream routes edge zones in ways of its own, which are left as they are.
  if (!isOurs(subnet) || subnet.atEdge) return current?.id;
  const routes = defaultRoutes(subnet, gateways);
  const part = {
    key: `routes/${subnet.raw.CidrBlock}`,
    title: `the route table of ${subnet.title}`,
    name: `${name}-rt-${subnet.isPublic ? "public" : "private"}-${subnet.zone}`,
    role: "common",
    tags: { [Tag.cloudProvider(name)]: "owned" },
  };
  const spares = found.routeTables.filter(
    (table) => isOurs(table) && partOf(table) === part.key && !table.raw.Associations?.length,
  );
  const known = current && isOurs(current) ? current : spares.shift();
  for (const duplicate of spares) await aws.ec2("DeleteRouteTable", { RouteTableId: duplicate.id });
  if (known) await ensureTags(scope, known, part);
  const create = async () => {
    const made = await make(scope, part, ({ token, tagged }) =>
      aws.ec2("CreateRouteTable", {
        VpcId: subnet.raw.VpcId,
        ClientToken: token,
        TagSpecifications: tagged("route-table"),
      }),
    );
    return createdResource(KINDS.routeTable, made.RouteTable!);
  };
  const table = known ?? (await create());
  await ensureTableRoutes(scope, table, routes);

  const link = current?.raw.Associations?.find(({ SubnetId }) => SubnetId === subnet.id);
  const RouteTableId = table.id;
  if (!link) await aws.ec2("AssociateRouteTable", { RouteTableId, SubnetId: subnet.id });
  else if (table !== current)
    await aws.ec2("ReplaceRouteTableAssociation", { RouteTableId, AssociationId: link.RouteTableAssociationId });
  return table.id;
}
