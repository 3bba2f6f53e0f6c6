// What a control plane reads and writes in its own cluster.

import type { Condition, KubeObject, ResourceType } from "@ironherd/core/provider";

export const SYSTEM = "kube-system";

const builtin = <T>(group: string, kind: string, namespaced = true): ResourceType<KubeObject & T> => ({
  group,
  kind,
  version: "v1",
  plural: `${kind.toLowerCase()}s`,
  namespaced,
  hasStatus: false,
});

interface Runner {
  spec: { template: { spec: { containers: { name: string; image: string }[] } } };
}

export const Pod = builtin<{ status?: { conditions?: Condition[] } }>("", "Pod");
export const DaemonSet = builtin<Runner>("apps", "DaemonSet");
export const Deployment = builtin<Runner>("apps", "Deployment");
export const ClusterRoleBinding = builtin<{ roleRef: object; subjects: object[] }>(
  "rbac.authorization.k8s.io",
  "ClusterRoleBinding",
  false,
);

export const KUBEADM_CONFIG = { namespace: SYSTEM, name: "kubeadm-config" };
