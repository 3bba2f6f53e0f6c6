// Finds or creates the API server's load balancer: the logic common to classic and network load balancers.

import { digest } from "@ironherd/core/provider";
import type { BalancerStatus } from "../api/cluster.ts";
import { filter, findInstances } from "../aws/client.ts";
import { invalid } from "../aws/errors.ts";
import { isLeaving, register } from "../aws/members.ts";
import { Tag, tagChanges, tagsOf } from "../tags.ts";
import type { Backend } from "./backend.ts";
import { type BalancerFacts, listBalancers, retag } from "./balancers.ts";
import { classicBalancer } from "./classic-balancer.ts";
import type { DesiredBalancer } from "./desired-balancer.ts";
import type { Groups } from "./groups.ts";
import type { Inventory } from "./inventory.ts";
import { networkBalancer } from "./network-balancer.ts";
import { balancerKey, type ClusterScope, isOurs, type MutableClusterScope, tagsFor, Waiting } from "./scope.ts";
import type { Subnet } from "./subnets.ts";

const LONGEST_NAME = 32;
const KEY = "balancer";

const generatedName = ({ identity }: ClusterScope) => `${digest(identity, 28)}-k8s`;

/** Returns upstream's name for the load balancer, unless that is too long or already taken in the region. */
async function freeName(scope: ClusterScope, classic: boolean): Promise<string> {
  const { aws, name, namespace, spec } = scope;
  const declared = spec.controlPlaneLoadBalancer?.name;
  const usual = declared ?? `${classic ? "" : `${namespace}-`}${name}-apiserver`.replaceAll(".", "-");
  const isTaken = (await listBalancers(aws)).some((other) => other.name === usual && !other.arn === classic);
  if (declared && isTaken) throw invalid(`The load balancer ${declared} exists in another VPC: choose another name`);
  const fits = usual.length <= LONGEST_NAME && !usual.startsWith("internal-");
  return declared ?? (fits && !isTaken ? usual : generatedName(scope));
}

function subnetsFor(
  { spec }: MutableClusterScope,
  subnets: Subnet[],
  scheme: string,
): Pick<DesiredBalancer, "subnetIDs" | "zones" | "dualStack"> {
  const declared = spec.controlPlaneLoadBalancer?.subnets ?? [];
  const regular = subnets.filter(({ atEdge, forPods }) => !atEdge && !forPods);
  const inside = scheme === "internal" && regular.some(({ isPublic }) => !isPublic);
  const fitting = regular.filter(({ isPublic }) => isPublic !== inside);
  const oneInEachZone = fitting.filter((subnet) => subnet === fitting.find(({ zone }) => zone === subnet.zone));
  const subnetIDs = declared.length > 0 ? declared : oneInEachZone.map(({ id }) => id);
  if (subnetIDs.length === 0)
    throw invalid("The load balancer needs a public subnet: list one, or set its scheme to internal");
  const hasIpv6 = (id: string) => subnets.some((subnet) => subnet.id === id && subnet.ipv6Block);
  const zones = subnets.filter(({ id }) => subnetIDs.includes(id)).map(({ zone }) => zone);
  return { subnetIDs, zones, dualStack: spec.network?.vpc?.ipv6 !== undefined && subnetIDs.every(hasIpv6) };
}

/** Refuses to recreate a missing load balancer, because its address is in every certificate and kubeconfig. */
function refuseToReplace({ endpoint: { host = "" }, aws, creates }: MutableClusterScope): void {
  if (!/\.elb\.([\w-]+\.)?amazonaws\.com(\.cn)?$/.test(host)) return;
  if (creates.pending(KEY)) throw new Waiting(`AWS to show the load balancer at ${host}`);
  throw invalid(`The cluster's endpoint is the load balancer at ${host}, which is not in its VPC in ${aws.account}`);
}

function refuseChanges({ spec }: MutableClusterScope, known: BalancerFacts): void {
  const actual = { loadBalancerType: known.type, name: known.name, scheme: known.scheme };
  for (const [field, value] of Object.entries(actual)) {
    const declared = spec.controlPlaneLoadBalancer?.[field as keyof typeof actual];
    if (declared !== undefined && declared !== value)
      throw invalid(`spec.controlPlaneLoadBalancer.${field} cannot be changed; it is ${value}`);
  }
}

/** The cluster's own balancer, or else the user's that the spec names. */
export const existingBalancer = ({ spec }: ClusterScope, { balancers }: Inventory) =>
  balancers.find(isOurs) ?? balancers.find(({ raw }) => raw.name === spec.controlPlaneLoadBalancer?.name);

export async function ensureApiServerBalancer(
  scope: MutableClusterScope,
  found: Inventory,
  subnets: Subnet[],
  groups: Groups,
  backend: Backend,
) {
  const declared = scope.spec.controlPlaneLoadBalancer ?? {};
  const known = found.balancers.find(isOurs);
  if (known) refuseChanges(scope, known.raw);
  if (declared.loadBalancerType === "disabled") return undefined;
  const theirs = existingBalancer(scope, found);
  if (!known && theirs) {
    if (!theirs.tags[Tag.identity]) return theirs.raw;
    throw invalid(`The ${theirs.title} belongs to another cluster: choose another name`);
  }
  if (!known) refuseToReplace(scope);

  const classic = (known?.raw.type ?? declared.loadBalancerType) === "classic";
  const name = known?.raw.name ?? (await freeName(scope, classic));
  const scheme = (known?.raw.scheme as DesiredBalancer["scheme"] | undefined) ?? declared.scheme ?? "internet-facing";
  const desired: DesiredBalancer = {
    ...subnetsFor(scope, subnets, scheme),
    part: {
      key: balancerKey(scope, KEY),
      title: `the load balancer${scope.secondary ? ` ${name}` : ""}`,
      name,
      role: "apiserver",
    },
    declared,
    scheme,
    vpcID: subnets[0]!.raw.VpcId!,
    groupIDs: [...new Set([groups["apiserver-lb"]!.id, ...(declared.additionalSecurityGroups ?? [])])],
    port: scope.frontendPort,
    backend,
  };
  const changes = known && tagChanges(known.tags, tagsFor(scope, desired.part));
  if (changes) await retag(scope.aws, known.id, changes);
  return classic ? classicBalancer(scope, desired, known?.raw) : networkBalancer(scope, desired, known?.raw, found);
}

/** What upstream's controller would get wrong if the spec did not say it, should the cluster go back to it. */
export function specOf(scope: ClusterScope, { name, type }: BalancerFacts) {
  const fields = { ...(type === "nlb" && { loadBalancerType: type }), ...(name === generatedName(scope) && { name }) };
  return Object.keys(fields).length > 0 ? fields : undefined;
}

export const statusOf = (balancer: BalancerFacts): BalancerStatus => ({
  name: balancer.name,
  arn: balancer.arn,
  dnsName: balancer.dnsName,
  scheme: balancer.scheme,
  loadBalancerType: balancer.type,
  subnetIds: balancer.subnetIDs.toSorted(),
  availabilityZones: balancer.zones.toSorted(),
});

/**
 * Registers running control-plane instances. Machines register themselves, so this covers new listeners and removed
 * targets.
 */
export async function ensureTargets(
  { aws, objects, clusterIdentity, status }: MutableClusterScope,
  balancer: BalancerFacts,
): Promise<void> {
  // No machine is launched before the balancer has been published.
  if (!clusterIdentity || !status.networkStatus?.apiServerElb?.name) return;
  const instances = await findInstances(
    aws,
    filter(`tag:${Tag.clusterIdentity}`, clusterIdentity),
    filter(`tag:${Tag.role}`, "control-plane"),
    filter("instance-state-name", "running"),
  );
  const ids: string[] = [];
  for (const instance of instances) {
    const [namespace, name = ""] = tagsOf(instance).MachineName?.split("/") ?? [];
    if (!(await isLeaving(objects, { namespace, name }))) ids.push(instance.InstanceId!);
  }
  if (ids.length > 0) await register(aws, balancer, ids);
}
