import type { TargetGroup } from "@aws-sdk/client-elastic-load-balancing-v2";
import type { LoadBalancerSpec } from "../api/cluster.ts";
import { Tag, tagChanges, tagList } from "../tags.ts";
import { hasOurName, retag, targetGroupName } from "./balancers.ts";
import { type DesiredBalancer, differs, timingOf } from "./desired-balancer.ts";
import { balancerKey, type CloudResource, make, type MutableClusterScope, partOf, tagsFor } from "./scope.ts";

/** A listener's port and its target port. */
export type DesiredListener = NonNullable<LoadBalancerSpec["additionalListeners"]>[number] & { targetPort: number };

/** An API server fails its health check while it shuts down, and still finishes its requests. */
const DRAINING = {
  "target_health_state.unhealthy.connection_termination.enabled": "false",
  "target_health_state.unhealthy.draining_interval_seconds": "300",
};

function healthCheckOf({ healthCheck = {} }: DesiredListener, targetPort: number, timing = timingOf(healthCheck)) {
  const { protocol = "TCP", port, path } = healthCheck;
  return {
    HealthCheckProtocol: protocol,
    HealthCheckPort: port || String(targetPort),
    HealthCheckPath: protocol === "TCP" ? undefined : path || "/",
    HealthCheckIntervalSeconds: timing.interval,
    HealthCheckTimeoutSeconds: timing.timeout,
    HealthyThresholdCount: timing.healthy,
    UnhealthyThresholdCount: timing.unhealthy,
  };
}

/** Upstream's defaults have changed over time and it never updates a group, so its groups keep their timing. */
async function ensureHealthCheck(scope: MutableClusterScope, wanted: DesiredListener, group: TargetGroup) {
  const inherited = {
    intervalSeconds: group.HealthCheckIntervalSeconds,
    timeoutSeconds: group.HealthCheckTimeoutSeconds,
    thresholdCount: group.HealthyThresholdCount,
    unhealthyThresholdCount: group.UnhealthyThresholdCount,
  };
  const timing = timingOf({ ...(!hasOurName(scope, group) && inherited), ...wanted.healthCheck });
  const check = healthCheckOf(wanted, group.Port!, timing);
  if (differs(group, check))
    await scope.aws.elbv2("ModifyTargetGroup", { TargetGroupArn: group.TargetGroupArn, ...check });
}

/** Returns the ARN of the listener's target group. `behind` is the one to which the listener forwards now. */
export async function ensureTargetGroup(
  scope: MutableClusterScope,
  desired: DesiredBalancer,
  wanted: DesiredListener,
  ours: CloudResource<TargetGroup>[],
  behind: string | undefined,
): Promise<string> {
  const { aws } = scope;
  const key = balancerKey(scope, `targets/${wanted.port}`);
  const known = ours.find(({ id }) => id === behind) ?? ours.find((group) => partOf(group) === key);
  const name = known?.tags.Name ?? targetGroupName(scope, wanted.port);
  const part = { key, title: `the target group of port ${wanted.port}`, name, role: "apiserver" };
  const create = async () => {
    const { TargetGroups = [] } = await make(scope, part, ({ tags: Tags }) =>
      aws.elbv2("CreateTargetGroup", {
        Name: name,
        VpcId: desired.vpcID,
        TargetType: "instance",
        Protocol: "TCP",
        Port: wanted.targetPort,
        IpAddressType: wanted.targetGroupIPType,
        ...healthCheckOf(wanted, wanted.targetPort),
        Tags,
      }),
    );
    return TargetGroups[0]!.TargetGroupArn!;
  };
  const TargetGroupArn = known?.id ?? (await create());
  if (known) await ensureHealthCheck(scope, wanted, known.raw);

  // AWS turns this on unasked, and with it a control-plane machine cannot reach itself through the balancer.
  const preserve = String(desired.declared.preserveClientIP ?? false);
  // Upstream's IAM role cannot read attributes. A group has them before it has a listener, and a tag shows a change.
  const isNew = TargetGroupArn !== behind;
  if (isNew || (known?.tags[Tag.preserveClientIP] ?? preserve) !== preserve) {
    const Attributes = tagList({ "preserve_client_ip.enabled": preserve, ...(isNew && DRAINING) });
    await aws.elbv2("ModifyTargetGroupAttributes", { TargetGroupArn, Attributes });
  }
  const tags = tagsFor(scope, part);
  const changes = tagChanges(known?.tags ?? tags, { ...tags, [Tag.preserveClientIP]: preserve });
  if (changes) await retag(aws, TargetGroupArn, changes);
  return TargetGroupArn;
}
