// Registers instances with the API server's load balancer, and deregisters them.

import { type Client, isDeleting, Machine, type ObjectRef } from "@ironherd/core/provider";
import type { BalancerStatus } from "../api/cluster.ts";
import { NOT_FOUND, tolerating } from "./errors.ts";
import type { Callers } from "./services.ts";

/** A target group, or a classic balancer. */
interface TargetSet {
  arn?: string;
  name?: string;
  members: Set<string>;
}

async function readTargetSets(aws: Callers, { arn, name }: BalancerStatus): Promise<TargetSet[]> {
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

/** A Machine leaves the balancer when its deletion begins, since its etcd member is removed before its instance. */
export const isLeaving = async (objects: Client, machine: ObjectRef) =>
  (await objects.view(Machine, machine, isDeleting)) ?? false;

export async function register(aws: Callers, balancer: BalancerStatus, instanceIDs: string[]): Promise<void> {
  for (const { arn, name, members } of await readTargetSets(aws, balancer)) {
    const missing = instanceIDs.filter((id) => !members.has(id));
    if (missing.length === 0) continue;
    if (arn) await aws.elbv2("RegisterTargets", { TargetGroupArn: arn, Targets: missing.map((Id) => ({ Id })) });
    else {
      const Instances = missing.map((InstanceId) => ({ InstanceId }));
      await aws.elb("RegisterInstancesWithLoadBalancer", { LoadBalancerName: name, Instances });
    }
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
