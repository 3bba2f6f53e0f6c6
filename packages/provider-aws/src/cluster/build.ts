// Creates missing resources and corrects drift, in dependency order.

import type { ClusterProgress, FailureDomain } from "@ironherd/core/provider";
import type { AWSClusterStatus } from "../api/cluster.ts";
import { GROUP_ROLES } from "../api/fields.ts";
import type { SubnetSpec, VpcSpec } from "../api/network.ts";
import { codeOf, NOT_FOUND } from "../aws/errors.ts";
import { adopt } from "./adoption.ts";
import { ensureApiServerBalancer, ensureTargets, existingBalancer, specOf, statusOf } from "./api-server-balancer.ts";
import { chooseBackend, refuseOtherBindPort } from "./backend.ts";
import type { BalancerFacts } from "./balancers.ts";
import { bastionStatus, ensureBastion } from "./bastion.ts";
import { ensureBucket } from "./bucket.ts";
import { ensureGateways } from "./gateways.ts";
import { ensureGroups } from "./groups.ts";
import { takeInventory } from "./inventory.ts";
import { ensureRoutes } from "./routes.ts";
import { natIPsOf } from "./rules.ts";
import { type MutableClusterScope, Waiting } from "./scope.ts";
import { divide, ensureSecondaryBalancer } from "./secondary-balancer.ts";
import { ensureSubnets, entryOf, type Subnet } from "./subnets.ts";
import { chooseVpc, ensureVpc, ipv6BlockOf } from "./vpc.ts";

/** Filled in step by step, so that a reconcile that has to wait still publishes its progress. */
interface Results extends Pick<ClusterProgress, "endpoint" | "failureDomains"> {
  network: { vpc?: VpcSpec; subnets?: SubnetSpec[] };
  networkStatus: NonNullable<AWSClusterStatus["networkStatus"]>;
  controlPlaneLoadBalancer?: object;
  bastion?: object | null;
}

/** A control-plane machine is of no use in a zone that the balancer does not reach. */
function failureDomainsOf(subnets: Subnet[], balancer: BalancerFacts | undefined): FailureDomain[] {
  const regular = subnets.filter(({ atEdge }) => !atEdge);
  const candidates = regular.some(({ isPublic }) => !isPublic) ? regular.filter(({ isPublic }) => !isPublic) : regular;
  const reached = subnets.filter(({ id }) => balancer?.subnetIDs.includes(id) ?? true).map(({ zone }) => zone);
  return [...new Set(candidates.map(({ zone }) => zone))].map((name) => ({
    name,
    controlPlane: reached.includes(name) || (balancer?.zones.includes(name) ?? false),
  }));
}

async function buildAll(scope: MutableClusterScope, results: Results): Promise<void> {
  const { network, networkStatus } = results;
  const declared = scope.spec.network?.vpc;
  const found = await takeInventory(scope);
  await adopt(scope, found);

  const vpc = await chooseVpc(scope, found);
  network.vpc = { id: vpc.id, cidrBlock: declared?.cidrBlock || vpc.raw.CidrBlock };
  await ensureVpc(scope, vpc);
  const subnets = await ensureSubnets(scope, found, vpc);
  const entries = (network.subnets = subnets.map(entryOf));

  const gateways = await ensureGateways(scope, found, vpc, subnets);
  const ipv6Block = declared?.ipv6 && ipv6BlockOf(vpc);
  network.vpc.internetGatewayId = gateways.internet;
  network.vpc.ipv6 = declared?.ipv6 && { cidrBlock: ipv6Block, egressOnlyInternetGatewayId: gateways.egressOnly };
  networkStatus.natGatewaysIPs = natIPsOf(gateways);

  // NAT gateways and the balancer each take minutes, so both are begun before either is waited for.
  const { first, second } = divide(scope, found);
  const existing = existingBalancer(scope, first);
  const backend = await chooseBackend(scope, first, existing?.raw);
  const vpcBlocks = [vpc.raw.CidrBlock!, ...(ipv6Block ? [ipv6Block] : [])];
  const ports = { frontend: scope.frontendPort, backend: backend.port };
  const groups = await ensureGroups(scope, found, vpc, { vpcBlocks, nat: gateways, ports }, existing);
  networkStatus.securityGroups = Object.fromEntries(
    GROUP_ROLES.map((role) => [role, groups[role] && { id: groups[role].id, name: groups[role].raw.GroupName }]),
  );
  const balancer = await ensureApiServerBalancer(scope, first, subnets, groups, backend);
  const secondary = await ensureSecondaryBalancer(scope, second, subnets, groups, backend.port);
  results.controlPlaneLoadBalancer = balancer && specOf(scope, balancer);

  for (const [index, subnet] of subnets.entries()) {
    const routeTableId = await ensureRoutes(scope, found, subnet, gateways);
    const nat = gateways.nat.get(subnet.zone);
    const natGatewayId = nat?.raw.SubnetId === subnet.id ? nat.id : undefined;
    Object.assign(entries[index]!, routeTableId && { routeTableId }, natGatewayId && { natGatewayId });
  }
  await ensureBucket(scope, [...found.groups, ...Object.values(groups).filter(Boolean)]);
  const bastion = await ensureBastion(scope, found, subnets, groups);
  results.bastion = bastion ? bastionStatus(bastion) : null;

  for (const one of [balancer, secondary].filter((facts) => facts !== undefined)) {
    if (one.state === "provisioning") throw new Waiting(`load balancer ${one.name} to be active`);
    await ensureTargets(scope, one);
  }
  if (balancer) refuseOtherBindPort(backend, balancer);
  networkStatus.apiServerElb = balancer && statusOf(balancer);
  networkStatus.secondaryAPIServerELB = secondary && statusOf(secondary);
  results.endpoint = balancer && { host: balancer.dnsName!, port: scope.frontendPort };
  results.failureDomains = failureDomainsOf(subnets, balancer);
  if (bastion?.State?.Name === "pending") throw new Waiting(`the bastion ${bastion.InstanceId} to start`);
}

/** Errors caused by AWS's eventual consistency. */
const LAGGING = new RegExp(`${NOT_FOUND.source}|AlreadyAssociated|AlreadyExists|^InvalidPermission\\.Duplicate$`);

function waitIn(error: unknown, { creates }: MutableClusterScope): string {
  if (error instanceof Waiting) return error.message;
  if (creates.pending() && LAGGING.test(codeOf(error))) return `AWS to catch up (${(error as Error).message})`;
  throw error;
}

export async function build(scope: MutableClusterScope): Promise<ClusterProgress> {
  const results: Results = { network: {}, networkStatus: {} };
  const waitingFor = await buildAll(scope, results).then(
    () => undefined,
    (error: unknown) => waitIn(error, scope),
  );
  const { networkStatus, bastion, endpoint, failureDomains, ...spec } = results;
  return { waitingFor, endpoint, failureDomains, spec, status: { networkStatus, bastion } };
}
