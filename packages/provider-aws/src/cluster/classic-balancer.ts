import type { Listener } from "@aws-sdk/client-elastic-load-balancing";
import { type BalancerFacts, classicFacts } from "./balancers.ts";
import { type DesiredBalancer, differs, sameMembers, timingOf } from "./desired-balancer.ts";
import { make, type MutableClusterScope } from "./scope.ts";

/** Long enough for a watch or a quiet `kubectl exec`. */
const IDLE_SECONDS = 600;

async function create(scope: MutableClusterScope, desired: DesiredBalancer, Listeners: Listener[]) {
  const { part, scheme: Scheme, subnetIDs: Subnets, groupIDs: SecurityGroups } = desired;
  const request = { LoadBalancerName: part.name, Scheme, Subnets, SecurityGroups };
  const { DNSName } = await make(scope, part, ({ tags: Tags }) =>
    scope.aws.elb("CreateLoadBalancer", { ...request, Listeners, Tags }),
  );
  // The reply has only its DNS name.
  const ListenerDescriptions = Listeners.map((listener) => ({ Listener: listener }));
  return classicFacts({ ...request, DNSName, AvailabilityZones: desired.zones, ListenerDescriptions });
}

export async function classicBalancer(
  scope: MutableClusterScope,
  desired: DesiredBalancer,
  known: BalancerFacts | undefined,
): Promise<BalancerFacts> {
  const { aws } = scope;
  const { part, declared, port, backend, subnetIDs, groupIDs } = desired;
  const LoadBalancerName = part.name;
  const Listeners = [{ Protocol: "TCP", LoadBalancerPort: port, InstanceProtocol: "TCP", InstancePort: backend.port }];
  const balancer = known ?? (await create(scope, desired, Listeners));

  const { ListenerDescriptions = [], HealthCheck: present } = balancer.classic!;
  if (!ListenerDescriptions.some(({ Listener }) => Listener?.LoadBalancerPort === port))
    await aws.elb("CreateLoadBalancerListeners", { LoadBalancerName, Listeners });
  if (!sameMembers(balancer.groupIDs, groupIDs))
    await aws.elb("ApplySecurityGroupsToLoadBalancer", { LoadBalancerName, SecurityGroups: groupIDs });
  const Subnets = subnetIDs.filter((id) => !balancer.subnetIDs.includes(id));
  if (Subnets.length > 0) await aws.elb("AttachLoadBalancerToSubnets", { LoadBalancerName, Subnets });

  // Not SSL unless asked: a classic balancer's checks offer no cipher that recent API servers take.
  const protocol = declared.healthCheckProtocol ?? "TCP";
  const { interval, timeout, healthy, unhealthy } = timingOf(declared.healthCheck);
  const HealthCheck = {
    Target: `${protocol}:${backend.port}${protocol.startsWith("HTTP") ? "/readyz" : ""}`,
    Interval: interval,
    Timeout: timeout,
    HealthyThreshold: healthy,
    UnhealthyThreshold: unhealthy,
  };
  if (differs(present, HealthCheck)) await aws.elb("ConfigureHealthCheck", { LoadBalancerName, HealthCheck });

  const Enabled = declared.crossZoneLoadBalancing ?? false;
  const set = known && (await aws.elb("DescribeLoadBalancerAttributes", { LoadBalancerName })).LoadBalancerAttributes;
  if (set?.CrossZoneLoadBalancing?.Enabled !== Enabled || set.ConnectionSettings?.IdleTimeout !== IDLE_SECONDS) {
    await aws.elb("ModifyLoadBalancerAttributes", {
      LoadBalancerName,
      LoadBalancerAttributes: {
        CrossZoneLoadBalancing: { Enabled },
        ConnectionSettings: { IdleTimeout: IDLE_SECONDS },
      },
    });
  }
  return balancer;
}
