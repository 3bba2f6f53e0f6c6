import type { BalancerFacts } from "./balancers.ts";
import { type DesiredBalancer, differs, sameMembers, timingOf } from "./desired-balancer.ts";
import { make, Waiting, type MutableClusterScope } from "./scope.ts";

/** Long enough for a watch or a quiet `kubectl exec`. */
const IDLE_SECONDS = 600;

export async function classicBalancer(
  scope: MutableClusterScope,
  desired: DesiredBalancer,
  known: BalancerFacts | undefined,
): Promise<BalancerFacts> {
  const { aws, apiPort } = scope;
  const { part, declared, port, subnetIDs, groupIDs } = desired;
  const LoadBalancerName = part.name;
  const Listeners = [{ Protocol: "TCP", LoadBalancerPort: port, InstanceProtocol: "TCP", InstancePort: apiPort }];
  if (!known) {
    const Scheme = desired.scheme;
    await make(scope, part, ({ tags: Tags }) =>
      aws.elb("CreateLoadBalancer", {
        LoadBalancerName,
        Listeners,
        Scheme,
        Subnets: subnetIDs,
        SecurityGroups: groupIDs,
        Tags,
      }),
    );
    // The reply has only its DNS name.
    throw new Waiting(`AWS to show load balancer ${LoadBalancerName}`);
  }

  const { ListenerDescriptions = [], HealthCheck: present } = known.classic!;
  const listener = ListenerDescriptions.find(({ Listener }) => Listener?.LoadBalancerPort === port)?.Listener;
  if (!listener) await aws.elb("CreateLoadBalancerListeners", { LoadBalancerName, Listeners });
  if (!sameMembers(known.groupIDs, groupIDs))
    await aws.elb("ApplySecurityGroupsToLoadBalancer", { LoadBalancerName, SecurityGroups: groupIDs });
  const Subnets = subnetIDs.filter((id) => !known.subnetIDs.includes(id));
  if (Subnets.length > 0) await aws.elb("AttachLoadBalancerToSubnets", { LoadBalancerName, Subnets });

  // Not SSL unless asked: a classic balancer's checks offer no cipher that recent API servers take.
  const protocol = declared.healthCheckProtocol ?? "TCP";
  const { interval, timeout, healthy, unhealthy } = timingOf(declared.healthCheck);
  const HealthCheck = {
    Target: `${protocol}:${listener?.InstancePort ?? apiPort}${protocol.startsWith("HTTP") ? "/readyz" : ""}`,
    Interval: interval,
    Timeout: timeout,
    HealthyThreshold: healthy,
    UnhealthyThreshold: unhealthy,
  };
  if (differs(present, HealthCheck)) await aws.elb("ConfigureHealthCheck", { LoadBalancerName, HealthCheck });

  const Enabled = declared.crossZoneLoadBalancing ?? false;
  const { LoadBalancerAttributes: set } = await aws.elb("DescribeLoadBalancerAttributes", { LoadBalancerName });
  if (set?.CrossZoneLoadBalancing?.Enabled !== Enabled || set.ConnectionSettings?.IdleTimeout !== IDLE_SECONDS) {
    await aws.elb("ModifyLoadBalancerAttributes", {
      LoadBalancerName,
      LoadBalancerAttributes: {
        CrossZoneLoadBalancing: { Enabled },
        ConnectionSettings: { IdleTimeout: IDLE_SECONDS },
      },
    });
  }
  return known;
}
