import type { Listener, TargetGroup } from "@aws-sdk/client-elastic-load-balancing-v2";
import { ProviderError } from "@ironherd/core/provider";
import type { LoadBalancerSpec } from "../api/cluster.ts";
import { tagChanges } from "../tags.ts";
import { type BalancerFacts, networkFacts, retag, targetGroupPrefix } from "./balancers.ts";
import { type Design, differs, sameMembers, timingOf } from "./design.ts";
import type { Inventory } from "./inventory.ts";
import { isOurs, make, partOf, tagsFor, type Thing, type Works } from "./site.ts";

/** A port of the balancer, and where it leads. */
type Door = NonNullable<LoadBalancerSpec["additionalListeners"]>[number] & { targetPort: number };

function doorsOf({ apiPort }: Works, { declared, port }: Design): Door[] {
  const protocol = declared.healthCheckProtocol === "SSL" ? "TCP" : declared.healthCheckProtocol;
  const healthCheck = { ...declared.healthCheck, protocol, path: "/readyz" };
  return [
    { port, targetPort: apiPort, healthCheck, targetGroupIPType: declared.targetGroupIPType },
    ...(declared.additionalListeners ?? []).map((listener) => ({ ...listener, targetPort: listener.port })),
  ];
}

function healthCheckOf({ healthCheck = {} }: Door, targetPort: number) {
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

/** Resolves with the ARN of the door's target group. */
async function targetGroupFor(works: Works, design: Design, door: Door, ours: Thing<TargetGroup>[], behind?: string) {
  const { aws } = works;
  const part = {
    key: `targets/${door.port}`,
    title: `the target group of port ${door.port}`,
    name: `${targetGroupPrefix(works)}${door.port}`,
    role: "apiserver",
  };
  const known = ours.find(({ id }) => id === behind) ?? ours.find((group) => partOf(group) === part.key);
  const check = healthCheckOf(door, known?.raw.Port ?? door.targetPort);
  const create = async () => {
    const { TargetGroups = [] } = await make(works, part, ({ tags: Tags }) =>
      aws.elbv2("CreateTargetGroup", {
        Name: part.name,
        VpcId: design.vpcID,
        TargetType: "instance",
        Protocol: "TCP",
        Port: door.targetPort,
        IpAddressType: door.targetGroupIPType,
        ...check,
        Tags,
      }),
    );
    return TargetGroups[0]!.TargetGroupArn!;
  };
  const TargetGroupArn = known?.id ?? (await create());
  const changes = known && tagChanges(known.tags, tagsFor(works, part));
  if (changes) await retag(aws, TargetGroupArn, changes);
  if (known && differs(known.raw, check)) await aws.elbv2("ModifyTargetGroup", { TargetGroupArn, ...check });

  // AWS turns this on unasked, and with it a control-plane machine cannot reach itself through the balancer.
  const preserve = { Key: "preserve_client_ip.enabled", Value: String(design.declared.preserveClientIP ?? false) };
  const { Attributes } = await aws.elbv2("DescribeTargetGroupAttributes", { TargetGroupArn });
  if (valueOf(Attributes, preserve.Key) !== preserve.Value)
    await aws.elbv2("ModifyTargetGroupAttributes", { TargetGroupArn, Attributes: [preserve] });
  return TargetGroupArn;
}

async function keepDoors(works: Works, design: Design, LoadBalancerArn: string, found: Inventory): Promise<void> {
  const { aws, creates } = works;
  const ours = found.targetGroups.filter(isOurs);
  const { Listeners = [] } = await aws.elbv2("DescribeListeners", { LoadBalancerArn });
  const behind = (listener?: Listener) => listener?.DefaultActions?.[0]?.TargetGroupArn;
  const doors = doorsOf(works, design);
  for (const door of doors) {
    const listener = Listeners.find(({ Port }) => Port === door.port);
    const TargetGroupArn = await targetGroupFor(works, design, door, ours, behind(listener));
    const DefaultActions = [{ Type: "forward" as const, TargetGroupArn }];
    if (!listener)
      await aws.elbv2("CreateListener", { LoadBalancerArn, Protocol: "TCP", Port: door.port, DefaultActions });
    else if (behind(listener) !== TargetGroupArn)
      await aws.elbv2("ModifyListener", { ListenerArn: listener.ListenerArn, DefaultActions });
  }

  const closed = ours.filter(
    (group) => partOf(group) && !doors.some(({ port }) => partOf(group) === `targets/${port}`),
  );
  for (const group of closed) {
    for (const { ListenerArn } of Listeners.filter((listener) => behind(listener) === group.id))
      await aws.elbv2("DeleteListener", { ListenerArn });
    await aws.elbv2("DeleteTargetGroup", { TargetGroupArn: group.id });
    creates.undone(partOf(group)!);
  }
}

async function create(works: Works, design: Design): Promise<BalancerFacts> {
  const { LoadBalancers = [] } = await make(works, design.part, ({ tags: Tags }) =>
    works.aws.elbv2("CreateLoadBalancer", {
      Name: design.part.name,
      Type: "network",
      Scheme: design.scheme,
      IpAddressType: design.dualStack ? "dualstack" : "ipv4",
      Subnets: design.subnetIDs,
      SecurityGroups: design.groupIDs,
      Tags,
    }),
  );
  return networkFacts(LoadBalancers[0]!);
}

export async function networkBalancer(
  works: Works,
  design: Design,
  known: BalancerFacts | undefined,
  found: Inventory,
): Promise<BalancerFacts> {
  const { aws } = works;
  const balancer = known ?? (await create(works, design));
  if (balancer.state === "failed")
    throw new ProviderError("NoCapacity", `AWS has failed to make the load balancer ${balancer.name}: delete it there`);
  const LoadBalancerArn = balancer.arn!;
  // One that was made without security groups can never have any.
  if (balancer.groupIDs.length > 0 && !sameMembers(balancer.groupIDs, design.groupIDs))
    await aws.elbv2("SetSecurityGroups", { LoadBalancerArn, SecurityGroups: design.groupIDs });
  if (design.subnetIDs.some((id) => !balancer.subnetIDs.includes(id)))
    await aws.elbv2("SetSubnets", { LoadBalancerArn, Subnets: design.subnetIDs });

  const wanted = String(design.declared.crossZoneLoadBalancing ?? false);
  const crossZone = { Key: "load_balancing.cross_zone.enabled", Value: wanted };
  const { Attributes } = await aws.elbv2("DescribeLoadBalancerAttributes", { LoadBalancerArn });
  if ((valueOf(Attributes, crossZone.Key) ?? "false") !== wanted)
    await aws.elbv2("ModifyLoadBalancerAttributes", { LoadBalancerArn, Attributes: [crossZone] });
  await keepDoors(works, design, LoadBalancerArn, found);
  return balancer;
}
