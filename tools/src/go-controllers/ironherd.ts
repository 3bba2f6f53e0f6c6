import { join } from "node:path";
import { repositoryFolder } from "../folders.ts";
import type { KubernetesLab } from "../kubernetes/lab.ts";
import type { Sandbox } from "../process/sandbox.ts";
import { type Deployment, startProcess } from "./deployments.ts";

const CLI = join(repositoryFolder, "packages/cli/bin/ironherd.js");

/** For `runDeployments`: the installed manager, with its Deployment's arguments and under its ServiceAccount. */
export const ironherdContainer =
  (lab: KubernetesLab, sandbox: Sandbox, env: NodeJS.ProcessEnv) =>
  async ({ metadata: { namespace }, spec }: Deployment) => {
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/ironherd/token`;
    const { body } = await lab.request<{ status: { token: string } }>("POST", path, { spec: {} });
    const asAccount = lab.kubeconfigFor("admin").replace(/token: .*/, `token: ${body.status.token}`);
    const kubeconfig = await sandbox.write("ironherd.kubeconfig", asAccount);
    const args = (spec.template.spec.containers[0]?.args ?? []).map((arg) =>
      arg.replace("listen=:", "listen=127.0.0.1:"),
    );
    return startProcess(process.execPath, [CLI, ...args, `--kubeconfig=${kubeconfig}`], /"listening"/, env);
  };
