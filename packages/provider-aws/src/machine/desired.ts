// What a machine's spec and its cluster ask for, at launch and afterwards.

import type { Filter } from "@aws-sdk/client-ec2";
import { type MachineContext, ProviderError } from "@ironherd/core/provider";
import type { StoredCluster } from "../api/cluster.ts";
import type { GroupRole } from "../api/fields.ts";
import type { AWSMachineSpec, ResourceReference } from "../api/machine.ts";
import { type Aws, filter } from "../aws/client.ts";
import { invalid } from "../aws/errors.ts";
import { Tag, type Tags, withoutOwnershipTags } from "../tags.ts";
import type { Launch } from "./launch.ts";

export interface DesiredMachine {
  aws: Aws;
  context: MachineContext<Launch>;
  spec: AWSMachineSpec;
  cluster: StoredCluster;
}

export const roleOf = ({ machine }: MachineContext) => (machine?.controlPlane ? "control-plane" : "node");

export const ownershipTagsOf = ({ identity, cluster }: Pick<MachineContext, "identity" | "cluster">): Tags => ({
  [Tag.identity]: identity,
  ...(cluster?.identity && { [Tag.clusterIdentity]: cluster.identity }),
});

export const conventionalTags = (context: MachineContext): Tags => ({
  Name: context.object.metadata.name,
  MachineName: `${context.object.metadata.namespace}/${context.machine?.name}`,
  [Tag.role]: roleOf(context),
  [Tag.ownedBy(context.cluster?.name ?? "")]: "owned",
  [Tag.cloudProvider(context.cluster?.name ?? "")]: "owned",
});

export const additionalTags = ({ spec, cluster }: DesiredMachine) =>
  withoutOwnershipTags({ ...cluster.spec.additionalTags, ...spec.additionalTags });

export const filtersOf = ({ filters = [] }: ResourceReference, vpcID?: string): Filter[] => [
  ...filters.map(({ name, values }) => filter(name, ...values)),
  ...(vpcID && !filters.some(({ name }) => name === "vpc-id") ? [filter("vpc-id", vpcID)] : []),
];

export const inWords = (filters: Filter[]) =>
  filters.map(({ Name, Values = [] }) => `${Name}=${Values.join(",")}`).join(" and ");

export const notPublished = (what: string) =>
  new ProviderError("Transient", `The AWSCluster has not published its ${what} yet`);

export async function groupsMatching(aws: Aws, Filters: Filter[]): Promise<string[]> {
  const groups = await aws.lookUp(["groups", Filters], async (all) => {
    return (await all.ec2("DescribeSecurityGroups", { Filters })).SecurityGroups;
  });
  if (groups.length === 0) throw invalid(`No security group with ${inWords(Filters)} is in ${aws.account}`);
  return groups.map(({ GroupId }) => GroupId!);
}

/** All that decides a machine's security groups. */
type GroupInputs = Omit<DesiredMachine, "context"> & { context: Partial<Pick<MachineContext, "machine">> };

/** Undefined while the AWSCluster's status is without them, as it is after `clusterctl move`. */
function groupsByRole({ context, spec, cluster }: GroupInputs): string[] | undefined {
  const roles: GroupRole[] = context.machine?.controlPlane ? ["controlplane", "node", "lb"] : ["node", "lb"];
  const published = cluster.managed ? cluster.status.networkStatus?.securityGroups : undefined;
  const ids = roles.flatMap((role) => spec.securityGroupOverrides?.[role] ?? published?.[role]?.id ?? []);
  return cluster.managed && ids.length < roles.length ? undefined : ids;
}

export async function wantedGroups(desired: GroupInputs, vpcID: string | undefined): Promise<string[] | undefined> {
  const byRole = groupsByRole(desired);
  if (!byRole) return undefined;
  const additional = (desired.spec.additionalSecurityGroups ?? []).map(async (reference) =>
    reference.id ? [reference.id] : groupsMatching(desired.aws, filtersOf(reference, vpcID)),
  );
  return [...new Set([byRole, ...(await Promise.all(additional))].flat())].toSorted();
}
