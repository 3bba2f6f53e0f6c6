import type { BalancerFacts } from "./balancers.ts";
import { type Design, differs, sameMembers, timingOf } from "./design.ts";
import { make, Waiting, type Works } from "./site.ts";

/** Long enough for a watch or a quiet `kubectl exec`. */
const IDLE_SECONDS = 600;

export async function classicBalancer(
  works: Works,
  design: Design,
  known: BalancerFacts | undefined,
): Promise<BalancerFacts> {
  const { aws, apiPort } = works;
  const { part, declared, port, subnetIDs, groupIDs } = design;
  const LoadBalancerName = part.name;
  const Listeners = [{ Protocol: "TCP", LoadBalancerPort: port, InstanceProtocol: "TCP", InstancePort: apiPort }];
  if (!known) {
    const Scheme = design.scheme;
    await make(works, part, ({ tags: Tags }) =>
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
