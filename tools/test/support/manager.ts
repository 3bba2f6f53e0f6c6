// Every manager that the end-to-end suites start on a real API server holds the generated RBAC and nothing more.

import { expect, onTestFinished } from "vitest";
import { newUser } from "./user.ts";

const PATHS = {
  Namespace: () => "/api/v1/namespaces",
  ServiceAccount: (namespace) => `/api/v1/namespaces/${namespace}/serviceaccounts`,
  ClusterRole: () => "/apis/rbac.authorization.k8s.io/v1/clusterroles",
  ClusterRoleBinding: () => "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
  Role: (namespace) => `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/roles`,
  RoleBinding: (namespace) => `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/rolebindings`,
};

const kubeconfigs = new Map();

async function grant(lab, flags) {
  const { items } = JSON.parse((await newUser().ironherd("install", "--print", "-o", "json", ...flags)).stdout);
  for (const object of items.filter(({ kind }) => kind in PATHS)) {
    const path = PATHS[object.kind](object.metadata.namespace);
    let reply = await lab.request("POST", path, object);
    if (reply.status === 409) reply = await lab.request("PATCH", `${path}/${object.metadata.name}`, object);
    if (reply.status >= 300) throw new Error(reply.body.message);
  }
  const { body } = await lab.request("POST", `${PATHS.ServiceAccount("ironherd-system")}/ironherd/token`, { spec: {} });
  return lab.kubeconfigFor("admin").replace(/token: .*/, `token: ${body.status.token}`);
}

/** `installFlags` name the providers that the rights are derived from. Being refused anything fails the test. */
export async function startManager(lab, user, flags: string[] = [], installFlags: string[] = []) {
  const key = [lab.kubeconfig, ...installFlags].join(" ");
  if (!kubeconfigs.has(key)) kubeconfigs.set(key, grant(lab, installFlags));
  const kubeconfig = user.save(`manager-${new URL(lab.url).port}`, await kubeconfigs.get(key));
  const manager = user.start(["run", "--kubeconfig", kubeconfig, "--log-level=debug", ...flags]);
  onTestFinished(() => {
    const refused = manager.output.stderr.split("\n").find((line) => /is forbidden: User/.test(line));
    if (refused) throw new Error(`The generated RBAC does not suffice: ${refused}`);
  });
  await expect.poll(() => manager.output.stderr).toMatch(/leading|waiting for the lease/);
  return manager;
}
