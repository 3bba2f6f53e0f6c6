// What the manager may do, derived from the loaded providers. It never needs "update": every write is a patch.

import { crdNameOf } from "../../api/crd.ts";
import type { Kind } from "../../api/kind.ts";
import type { Manifest } from "../../api/object.ts";
import { MANAGER_LEASE } from "../../runtime/shards.ts";
import type { KindRegistry } from "../../sdk/provider.ts";

const RBAC = "rbac.authorization.k8s.io";
const READ = ["get", "list", "watch"];
const WRITE = ["create", "patch", "delete"];

const rule = (group: string, resources: string[], verbs: string[], resourceNames?: string[]) =>
  resources.length > 0 ? [{ apiGroups: [group], resources, resourceNames, verbs }] : [];

function rulesFor(kinds: readonly Kind[]) {
  return [...new Set(kinds.map(({ group }) => group))].flatMap((group) => {
    const own = kinds.filter((kind) => kind.group === group);
    const plurals = (some: readonly Kind[], suffix = "") => some.map(({ plural }) => plural + suffix);
    const namespaced = own.filter((kind) => kind.namespaced);
    return [
      ...rule(group, plurals(namespaced), [...READ, ...WRITE]),
      // Identities and their like say what tenants may use, so only an administrator makes or removes one.
      ...rule(group, plurals(own.filter((kind) => !kind.namespaced)), [...READ, "patch"]),
      ...rule(
        group,
        plurals(
          own.filter(({ hasStatus }) => hasStatus),
          "/status",
        ),
        ["patch"],
      ),
      // Clusters that enforce owner references ask for this of whoever names an owner.
      ...rule(group, plurals(namespaced, "/finalizers"), ["update"]),
    ];
  });
}

function managerRules(registry: KindRegistry, webhook: boolean) {
  const converted = registry.kinds.filter(({ convertsFrom = {} }) => Object.keys(convertsFrom).length > 0);
  return [
    ...rulesFor(registry.kinds),
    ...rule("", ["secrets", "configmaps"], [...READ, ...WRITE]),
    ...rule("", ["namespaces"], [...READ, "create", "patch"]),
    ...rule("", ["events"], ["get", "create", "patch"]),
    ...rule("coordination.k8s.io", ["leases"], ["list", "watch"]),
    ...rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["get"]),
    ...(webhook
      ? rule("apiextensions.k8s.io", ["customresourcedefinitions"], ["patch"], converted.map(crdNameOf))
      : []),
  ];
}

export function rbacFor(
  registry: KindRegistry,
  account: { namespace: string; name: string },
  webhook: boolean,
): Manifest[] {
  const granted = (kind: "Role" | "ClusterRole", metadata: { namespace?: string; name: string }, content: object) => [
    { apiVersion: `${RBAC}/v1`, kind, metadata, ...content },
    {
      apiVersion: `${RBAC}/v1`,
      kind: `${kind}Binding`,
      metadata,
      roleRef: { apiGroup: RBAC, kind, name: metadata.name },
      subjects: [{ kind: "ServiceAccount", ...account }],
    },
  ];
  // The label with which Go providers offer their kinds to whichever core runs beside them.
  const clusterRoleSelectors = [{ matchLabels: { "cluster.x-k8s.io/aggregate-to-manager": "true" } }];
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...granted("ClusterRole", { name: "ironherd" }, { rules: managerRules(registry, webhook) }),
    ...granted("ClusterRole", { name: "ironherd-other-providers" }, { aggregationRule: { clusterRoleSelectors } }),
    ...granted("Role", MANAGER_LEASE, { rules: rule("coordination.k8s.io", ["leases"], ["get", "create", "patch"]) }),
  ];
}
