// Registers instances with the API server's load balancer, and deregisters them.

import type { BalancerStatus } from "../api/cluster.ts";
import type { Aws } from "./client.ts";
import { NOT_FOUND, tolerating } from "./errors.ts";
import type { Callers } from "./services.ts";

/** A target group, or a classic balancer. */
interface TargetSet {
  arn?: string;
  name?: string;
  members: Set<string>;
}

export async function readTargetSets(aws: Callers, { arn, name }: BalancerStatus): Promise<TargetSet[]> {
  if (!arn) {
    const { LoadBalancerDescriptions = [] } = await aws.elb("DescribeLoadBalancers", { LoadBalancerNames: [name!] });
    return LoadBalancerDescriptions.map(({ Instances = [] }) => ({
      name,
      members: new Set(Instances.map(({ InstanceId }) => InstanceId!)),
    }));
  }
  const { TargetGroups = [] } = await aws.elbv2("DescribeTargetGroups", { LoadBalancerArn: arn });
  const targetSets = TargetGroups.filter(({ TargetType }) => TargetType === "instance").map(
    async ({ TargetGroupArn }) => {
      const { TargetHealthDescriptions = [] } = await aws.elbv2("DescribeTargetHealth", { TargetGroupArn });
      const staying = TargetHealthDescriptions.filter(({ TargetHealth }) => TargetHealth?.State !== "draining");
      return { arn: TargetGroupArn, members: new Set(staying.map(({ Target }) => Target!.Id!)) };
    },
  );
  return Promise.all(targetSets);
}

/** Cached, so that a control plane's machines share one read. */
export const cachedTargetSets = (aws: Aws, balancer: BalancerStatus) =>
  aws.lookUp(["rosters", balancer.arn ?? balancer.name], (all) => readTargetSets(all, balancer));

export async function register(aws: Callers, targetSets: TargetSet[], instanceIDs: string[]): Promise<void> {
  for (const { arn, name, members } of targetSets) {
    const missing = instanceIDs.filter((id) => !members.has(id));
    if (missing.length === 0) continue;
    if (arn) await aws.elbv2("RegisterTargets", { TargetGroupArn: arn, Targets: missing.map((Id) => ({ Id })) });
    else {
      const Instances = missing.map((InstanceId) => ({ InstanceId }));
      await aws.elb("RegisterInstancesWithLoadBalancer", { LoadBalancerName: name, Instances });
    }
    for (const id of missing) members.add(id);
  }
}

/** A balancer that is gone has no members. */
export async function deregister(aws: Callers, balancer: BalancerStatus, id: string): Promise<void> {
  const gone = tolerating(new RegExp(`${NOT_FOUND.source}|^InvalidTarget|^InvalidEndPoint`));
  for (const { arn, name, members } of (await readTargetSets(aws, balancer).catch(gone)) ?? []) {
    if (!members.has(id)) continue;
    await (
      arn
        ? aws.elbv2("DeregisterTargets", { TargetGroupArn: arn, Targets: [{ Id: id }] })
        : aws.elb("DeregisterInstancesFromLoadBalancer", { LoadBalancerName: name, Instances: [{ InstanceId: id }] })
    ).catch(gone);
  }
}
