import type { Listener, TargetGroup } from "@aws-sdk/client-elastic-load-balancing-v2";
import { ProviderError } from "@ironherd/core/provider";
import type { LoadBalancerSpec } from "../api/cluster.ts";
import { tagChanges } from "../tags.ts";
import { type BalancerFacts, networkFacts, retag, targetGroupPrefix } from "./balancers.ts";
import { type DesiredBalancer, differs, sameMembers, timingOf } from "./desired-balancer.ts";
import type { Inventory } from "./inventory.ts";
import { isOurs, make, partOf, tagsFor, type CloudResource, type MutableClusterScope } from "./scope.ts";

/** A listener's port and its target port. */
type DesiredListener = NonNullable<LoadBalancerSpec["additionalListeners"]>[number] & { targetPort: number };

function desiredListeners({ apiPort }: MutableClusterScope, { declared, port }: DesiredBalancer): DesiredListener[] {
  const protocol = declared.healthCheckProtocol === "SSL" ? "TCP" : declared.healthCheckProtocol;
  const healthCheck = { ...declared.healthCheck, protocol, path: "/readyz" };
  return [
    { port, targetPort: apiPort, healthCheck, targetGroupIPType: declared.targetGroupIPType },
    ...(declared.additionalListeners ?? []).map((listener) => ({ ...listener, targetPort: listener.port })),
  ];
}

function healthCheckOf({ healthCheck = {} }: DesiredListener, targetPort: number) {
  const { protocol = "TCP", port, path } = healthCheck;
  const { interval, timeout, healthy, unhealthy } = timingOf(healthCheck);
  return {
    HealthCheckProtocol: protocol,
    HealthCheckPort: port || String(targetPort),
    HealthCheckPath: protocol === "TCP" ? undefined : path || "/",
    HealthCheckIntervalSeconds: interval,
    HealthCheckTimeoutSeconds: timeout,
    HealthyThresholdCount: healthy,
    UnhealthyThresholdCount: unhealthy,
  };
}

const valueOf = (attributes: { Key?: string; Value?: string }[] = [], key: string) =>
  attributes.find(({ Key }) => Key === key)?.Value;

/** Returns the ARN of the listener's target group. */
async function targetGroupFor(
  scope: MutableClusterScope,
  desired: DesiredBalancer,
  wanted: DesiredListener,
  ours: CloudResource<TargetGroup>[],
  behind?: string,
) {
  const { aws } = scope;
  const part = {
    key: `targets/${wanted.port}`,
    title: `the target group of port ${wanted.port}`,
    name: `${targetGroupPrefix(scope)}${wanted.port}`,
    role: "apiserver",
  };
  const known = ours.find(({ id }) => id === behind) ?? ours.find((group) => partOf(group) === part.key);
  const check = healthCheckOf(wanted, known?.raw.Port ?? wanted.targetPort);
  const create = async () => {
    const { TargetGroups = [] } = await make(scope, part, ({ tags: Tags }) =>
      aws.elbv2("CreateTargetGroup", {
        Name: part.name,
        VpcId: desired.vpcID,
        TargetType: "instance",
        Protocol: "TCP",
        Port: wanted.targetPort,
        IpAddressType: wanted.targetGroupIPType,
        ...check,
        Tags,
      }),
    );
    return TargetGroups[0]!.TargetGroupArn!;
  };
  const TargetGroupArn = known?.id ?? (await create());
  const changes = known && tagChanges(known.tags, tagsFor(scope, part));
  if (changes) await retag(aws, TargetGroupArn, changes);
  if (known && differs(known.raw, check)) await aws.elbv2("ModifyTargetGroup", { TargetGroupArn, ...check });

  // AWS turns this on unasked, and with it a control-plane machine cannot reach itself through the balancer.
  const preserve = { Key: "preserve_client_ip.enabled", Value: String(desired.declared.preserveClientIP ?? false) };
  const { Attributes } = await aws.elbv2("DescribeTargetGroupAttributes", { TargetGroupArn });
  if (valueOf(Attributes, preserve.Key) !== preserve.Value)
    await aws.elbv2("ModifyTargetGroupAttributes", { TargetGroupArn, Attributes: [preserve] });
  return TargetGroupArn;
}

async function ensureListeners(
  scope: MutableClusterScope,
  desired: DesiredBalancer,
  LoadBalancerArn: string,
  found: Inventory,
): Promise<void> {
  const { aws, creates } = scope;
  const ours = found.targetGroups.filter(isOurs);
  const { Listeners = [] } = await aws.elbv2("DescribeListeners", { LoadBalancerArn });
  const behind = (listener?: Listener) => listener?.DefaultActions?.[0]?.TargetGroupArn;
  const wantedListeners = desiredListeners(scope, desired);
  for (const wanted of wantedListeners) {
    const listener = Listeners.find(({ Port }) => Port === wanted.port);
    const TargetGroupArn = await targetGroupFor(scope, desired, wanted, ours, behind(listener));
    const DefaultActions = [{ Type: "forward" as const, TargetGroupArn }];
    if (!listener)
      await aws.elbv2("CreateListener", { LoadBalancerArn, Protocol: "TCP", Port: wanted.port, DefaultActions });
    else if (behind(listener) !== TargetGroupArn)
      await aws.elbv2("ModifyListener", { ListenerArn: listener.ListenerArn, DefaultActions });
  }

  const closed = ours.filter(
    (group) => partOf(group) && !wantedListeners.some(({ port }) => partOf(group) === `targets/${port}`),
  );
  for (const group of closed) {
    for (const { ListenerArn } of Listeners.filter((listener) => behind(listener) === group.id))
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
  if ((valueOf(Attributes, crossZone.Key) ?? "false") !== wanted)
    await aws.elbv2("ModifyLoadBalancerAttributes", { LoadBalancerArn, Attributes: [crossZone] });
  await ensureListeners(scope, desired, LoadBalancerArn, found);
  return balancer;
}
