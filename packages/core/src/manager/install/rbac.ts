// The manager's RBAC rules. Every write is a patch, so no object needs "update".

import { crdNameOf, hasEarlierVersions } from "../../api/crd.ts";
import type { Kind } from "../../api/kind.ts";
import { BOOTSTRAP_API, CONTROL_PLANE_API, INFRASTRUCTURE_API } from "../../api/meta.ts";
import type { Manifest, ObjectRef } from "../../api/object.ts";
import { MANAGER_LEASE } from "../../runtime/shards.ts";
import type { KindRegistry } from "../../sdk/provider.ts";

const RBAC = "rbac.authorization.k8s.io";
const READ = ["get", "list", "watch"];
const WRITE = ["create", "patch", "delete"];

/** Go providers in these groups ship no role for the core manager, since upstream's has all their kinds. */
const PROVIDER_GROUPS = [INFRASTRUCTURE_API, BOOTSTRAP_API, CONTROL_PLANE_API];

const rule = (group: string, resources: string[], verbs: string[], resourceNames?: string[]) =>
  resources.length > 0 ? [{ apiGroups: [group], resources, resourceNames, verbs }] : [];

function rulesFor(kinds: readonly Kind[]) {
  return [...new Set(kinds.map(({ group }) => group))].flatMap((group) => {
    const own = kinds.filter((kind) => kind.group === group);
    const plurals = (some: readonly Kind[], suffix = "") => some.map(({ plural }) => plural + suffix);
    const namespaced = own.filter((kind) => kind.namespaced);
    const withStatus = own.filter((kind) => kind.hasStatus);
    return [
      ...rule(group, plurals(namespaced), [...READ, ...WRITE]),
      // Only an administrator creates or deletes these, because identities and the like limit what tenants may use.
      ...rule(group, plurals(own.filter((kind) => !kind.namespaced)), [...READ, "patch"]),
      ...rule(group, plurals(withStatus, "/status"), ["patch"]),
      // Clusters that enforce owner reference permissions require this to set an owner.
      ...rule(group, plurals(namespaced, "/finalizers"), ["update"]),
    ];
  });
}

function managerRules(registry: KindRegistry, webhook: boolean) {
  const converted = registry.kinds.filter(hasEarlierVersions).map(crdNameOf);
  return [
    { apiGroups: PROVIDER_GROUPS, resources: ["*"], verbs: [...READ, ...WRITE] },
    { apiGroups: PROVIDER_GROUPS, resources: ["*/finalizers"], verbs: ["update"] },
    ...rulesFor(registry.kinds.filter(({ group }) => !PROVIDER_GROUPS.includes(group))),
    ...registry.providers.flatMap(({ reads = [] }) =>
      reads.flatMap(({ group, plural }) => rule(group, [plural], READ)),
    ),
    ...rule("", ["secrets", "configmaps"], [...READ, ...WRITE]),
    ...rule("", ["namespaces"], [...READ, "create", "patch"]),
    ...rule("", ["events"], ["get", "create", "patch"]),
    ...rule("coordination.k8s.io", ["leases"], ["list", "watch"]),
    ...rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["get"]),
    ...(webhook ? rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["patch"], converted) : []),
  ];
}

/** RBAC cannot leave cluster-scoped kinds out of a wildcard, so an admission policy does. */
function identityPolicy({ namespace, name }: Required<ObjectRef>): Manifest[] {
  const common = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name: "ironherd-identities" } };
  const resourceRules = [
    {
      apiGroups: PROVIDER_GROUPS,
      apiVersions: ["*"],
      resources: ["*"],
      scope: "Cluster",
      operations: ["CREATE", "DELETE"],
    },
  ];
  const validations = [
    {
      expression: `request.userInfo.username != "system:serviceaccount:${namespace}:${name}"`,
      message: "Only an administrator creates or deletes a provider's cluster-scoped objects",
    },
  ];
  const binding = { policyName: common.metadata.name, validationActions: ["Deny"] };
  return [
    { ...common, kind: "ValidatingAdmissionPolicy", spec: { matchConstraints: { resourceRules }, validations } },
    { ...common, kind: "ValidatingAdmissionPolicyBinding", spec: binding },
  ];
}

export function rbacFor(registry: KindRegistry, account: Required<ObjectRef>, webhook: boolean): Manifest[] {
  const granted = (kind: "Role" | "ClusterRole", metadata: ObjectRef, content: object) => [
    { apiVersion: `${RBAC}/v1`, kind, metadata, ...content },
    {
      apiVersion: `${RBAC}/v1`,
      kind: `${kind}Binding`,
      metadata,
      roleRef: { apiGroup: RBAC, kind, name: metadata.name },
      subjects: [{ kind: "ServiceAccount", ...account }],
    },
  ];
  // Go providers in other groups label their ClusterRoles with this, to give the core manager access to their kinds.
  const clusterRoleSelectors = [{ matchLabels: { "cluster.x-k8s.io/aggregate-to-manager": "true" } }];
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...identityPolicy(account),
    ...granted("ClusterRole", { name: "ironherd" }, { rules: managerRules(registry, webhook) }),
    ...granted("ClusterRole", { name: "ironherd-other-providers" }, { aggregationRule: { clusterRoleSelectors } }),
    ...granted("Role", MANAGER_LEASE, { rules: rule("coordination.k8s.io", ["leases"], ["get", ...WRITE]) }),
  ];
}
