import { ProviderError } from "@ironherd/core/provider";
import { targetGroupOf } from "./backend.ts";
import { type BalancerFacts, networkFacts } from "./balancers.ts";
import { type DesiredBalancer, sameMembers } from "./desired-balancer.ts";
import type { Inventory } from "./inventory.ts";
import { balancerKey, isOurs, make, type MutableClusterScope, partOf } from "./scope.ts";
import { type DesiredListener, ensureTargetGroup } from "./target-groups.ts";

export function desiredListeners({
  declared,
  port,
  backend,
}: Pick<DesiredBalancer, "declared" | "port"> & { backend: { port: number } }): DesiredListener[] {
  const protocol = declared.healthCheckProtocol === "SSL" ? "TCP" : declared.healthCheckProtocol;
  const healthCheck = { ...declared.healthCheck, protocol, path: "/readyz" };
  const api = { port, targetPort: backend.port, healthCheck, targetGroupIPType: declared.targetGroupIPType };
  const additional = (declared.additionalListeners ?? []).map((listener) => ({
    ...listener,
    targetPort: listener.port,
  }));
  // Upstream's network balancers serve any API port but 6443 through an additional listener.
  return additional.some((listener) => listener.port === port) ? additional : [api, ...additional];
}

async function ensureListeners(
  scope: MutableClusterScope,
  desired: DesiredBalancer,
  LoadBalancerArn: string,
  found: Inventory,
): Promise<void> {
  const { aws, creates } = scope;
  const { listeners } = desired.backend;
  const ours = found.targetGroups.filter(isOurs);
  const wantedListeners = desiredListeners(desired);
  for (const wanted of wantedListeners) {
    const listener = listeners.find(({ Port }) => Port === wanted.port);
    const TargetGroupArn = await ensureTargetGroup(scope, desired, wanted, ours, targetGroupOf(listener));
    const DefaultActions = [{ Type: "forward" as const, TargetGroupArn }];
    if (!listener)
      await aws.elbv2("CreateListener", { LoadBalancerArn, Protocol: "TCP", Port: wanted.port, DefaultActions });
    else if (targetGroupOf(listener) !== TargetGroupArn)
      await aws.elbv2("ModifyListener", { ListenerArn: listener.ListenerArn, DefaultActions });
  }

  const closed = ours.filter(
    (group) =>
      partOf(group) && !wantedListeners.some(({ port }) => partOf(group) === balancerKey(scope, `targets/${port}`)),
  );
  for (const group of closed) {
    for (const { ListenerArn } of listeners.filter((listener) => targetGroupOf(listener) === group.id))
      await aws.elbv2("DeleteListener", { ListenerArn });
    await aws.elbv2("DeleteTargetGroup", { TargetGroupArn: group.id });
    creates.undone(partOf(group)!);
  }
}

async function create(scope: MutableClusterScope, desired: DesiredBalancer): Promise<BalancerFacts> {
  const { LoadBalancers = [] } = await make(scope, desired.part, ({ tags: Tags }) =>
    scope.aws.elbv2("CreateLoadBalancer", {
      Name: desired.part.name,
      Type: "network",
      Scheme: desired.scheme,
      IpAddressType: desired.dualStack ? "dualstack" : "ipv4",
      Subnets: desired.subnetIDs,
      SecurityGroups: desired.groupIDs,
      Tags,
    }),
  );
  return networkFacts(LoadBalancers[0]!);
}

export async function networkBalancer(
  scope: MutableClusterScope,
  desired: DesiredBalancer,
  known: BalancerFacts | undefined,
  found: Inventory,
): Promise<BalancerFacts> {
  const { aws } = scope;
  const balancer = known ?? (await create(scope, desired));
  if (balancer.state === "failed")
    throw new ProviderError("NoCapacity", `AWS has failed to make the load balancer ${balancer.name}: delete it there`);
  const LoadBalancerArn = balancer.arn!;
  // One that was made without security groups can never have any.
  if (balancer.groupIDs.length > 0 && !sameMembers(balancer.groupIDs, desired.groupIDs))
    await aws.elbv2("SetSecurityGroups", { LoadBalancerArn, SecurityGroups: desired.groupIDs });
  if (desired.subnetIDs.some((id) => !balancer.subnetIDs.includes(id)))
    await aws.elbv2("SetSubnets", { LoadBalancerArn, Subnets: desired.subnetIDs });

  const wanted = String(desired.declared.crossZoneLoadBalancing ?? false);
  const crossZone = { Key: "load_balancing.cross_zone.enabled", Value: wanted };
  const { Attributes } = await aws.elbv2("DescribeLoadBalancerAttributes", { LoadBalancerArn });
  if ((Attributes?.find(({ Key }) => Key === crossZone.Key)?.Value ?? "false") !== wanted)
    await aws.elbv2("ModifyLoadBalancerAttributes", { LoadBalancerArn, Attributes: [crossZone] });
  await ensureListeners(scope, desired, LoadBalancerArn, found);
  return balancer;
}
