import type { SecurityGroup, Vpc } from "@aws-sdk/client-ec2";
import { GROUP_ROLES, type GroupRole } from "../api/fields.ts";
import { filter } from "../aws/client.ts";
import { invalid } from "../aws/errors.ts";
import { Tag } from "../tags.ts";
import type { Balancer } from "./balancers.ts";
import { type Inventory, createdResource, KINDS } from "./inventory.ts";
import { missingFrom, permissionOf, type Rule, RULES, rulesOf, type RuleInputs } from "./rules.ts";
import {
  isOurs,
  ensureTags,
  make,
  partOf,
  type ClusterScope,
  type CloudResource,
  type MutableClusterScope,
} from "./scope.ts";

export type Groups = Partial<Record<GroupRole, CloudResource<SecurityGroup>>>;

async function groupFor(scope: MutableClusterScope, found: Inventory, VpcId: string, role: GroupRole) {
  const { aws, name, spec, identity } = scope;
  const inVpc = found.groups.filter(({ raw }) => raw.VpcId === VpcId);
  const override = spec.network?.securityGroupOverrides?.[role];
  if (override) {
    const group = inVpc.find(({ id }) => id === override);
    if (!group) throw invalid(`The security group ${override} is not in VPC ${VpcId}`);
    return { ...group, owner: "others" as const };
  }

  // AWS refuses a name that looks like an ID.
  const usual = `${name.startsWith("sg-") ? "@" : ""}${name}-${role}`;
  const part = {
    key: `group/${role}`,
    title: `the ${role} security group`,
    name: usual,
    role,
    // The cloud controller must find this on exactly one of a machine's groups, to which it adds its rules.
    tags: role === "lb" ? { [Tag.cloudProvider(name)]: "owned" } : {},
  };
  const known = inVpc.find((group) => isOurs(group) && (partOf(group) ?? `group/${group.tags[Tag.role]}`) === part.key);
  const { [Tag.cloudProvider(name)]: _, ...additionalTags } = spec.additionalTags ?? {};
  const tagging = { ...scope, spec: { ...spec, additionalTags } };
  if (known) await ensureTags(tagging, known, part);
  if (known || (role === "bastion" && !spec.bastion?.enabled)) return known;

  const isTaken = inVpc.some(({ raw }) => raw.GroupName === usual);
  const GroupName = isTaken ? `${usual}-${identity.slice(-8)}` : usual;
  const Description = `Kubernetes cluster ${name}: ${role}`;
  const { GroupId } = await make(tagging, part, ({ tagged }) =>
    aws.ec2("CreateSecurityGroup", { VpcId, GroupName, Description, TagSpecifications: tagged("security-group") }),
  );
  return createdResource<SecurityGroup>(KINDS.group, { GroupId, GroupName, VpcId });
}

export async function revoke({ aws }: ClusterScope, GroupId: string, rules: Rule[]): Promise<void> {
  if (rules.length > 0)
    await aws.ec2("RevokeSecurityGroupIngress", { GroupId, IpPermissions: rules.map(permissionOf) });
}

/** AWS gives each VPC this group, which cannot be deleted. */
async function closeDefaultGroup({ aws }: MutableClusterScope, VpcId: string): Promise<void> {
  const Filters = [filter("vpc-id", VpcId), filter("group-name", "default")];
  const { SecurityGroups = [] } = await aws.ec2("DescribeSecurityGroups", { Filters });
  for (const { GroupId, IpPermissions = [], IpPermissionsEgress = [] } of SecurityGroups) {
    const [ingress, egress] = [IpPermissions, IpPermissionsEgress].map((rules) => rulesOf(rules).map(permissionOf));
    if (ingress?.length) await aws.ec2("RevokeSecurityGroupIngress", { GroupId, IpPermissions: ingress });
    if (egress?.length) await aws.ec2("RevokeSecurityGroupEgress", { GroupId, IpPermissions: egress });
  }
}

export async function ensureGroups(
  scope: MutableClusterScope,
  found: Inventory,
  vpc: CloudResource<Vpc>,
  inputs: Pick<RuleInputs, "vpcBlocks" | "nat" | "ports">,
  balancer: Balancer | undefined,
): Promise<Groups> {
  if (isOurs(vpc) && scope.spec.network?.vpc?.emptyRoutesDefaultVPCSecurityGroup)
    await closeDefaultGroup(scope, vpc.id);
  const groups: Groups = {};
  for (const role of GROUP_ROLES) groups[role] = await groupFor(scope, found, vpc.id, role);
  const ids = Object.fromEntries(GROUP_ROLES.map((role) => [role, groups[role]?.id]));
  const present = Object.fromEntries(GROUP_ROLES.map((role) => [role, rulesOf(groups[role]?.raw.IpPermissions)]));
  // Ours is given the group in this reconcile, unless it was made without any.
  const { type, groupIDs = [] } = balancer?.raw ?? {};
  const grouped = balancer && isOurs(balancer) ? groupIDs.length > 0 : groupIDs.includes(ids["apiserver-lb"]!);
  const ungroupedBalancer = type === "nlb" && !grouped;

  for (const role of GROUP_ROLES) {
    const group = groups[role];
    if (!group || !isOurs(group) || !RULES[role]) continue;
    const { wanted, kept } = RULES[role]({ ...inputs, spec: scope.spec, groups: ids, present, ungroupedBalancer });
    // In this order, so that a rule that is being changed leaves no gap.
    const IpPermissions = missingFrom(wanted, present[role]!).map(permissionOf);
    if (IpPermissions.length > 0)
      await scope.aws.ec2("AuthorizeSecurityGroupIngress", { GroupId: group.id, IpPermissions });
    await revoke(scope, group.id, missingFrom(present[role]!, [...wanted, ...kept]));
  }
  return groups;
}
