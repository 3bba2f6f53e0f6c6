import { eventually } from "../eventually.ts";
import { run } from "../process/run.ts";
import { inSandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";
import { requestsBy, type AuditedRequest } from "./audit.ts";
import { adminClient, type ApiRequest } from "./client.ts";
import { startApiServer, startEtcd, startGarbageCollector } from "./control-plane.ts";
import { installUpstreamCrd } from "./upstream-crds.ts";
import { kubeconfigFor } from "./users.ts";

export interface KubernetesOptions {
  /**
   * Makes owner references cascade and deleted namespaces empty. The collector looks for new kinds every
   * 30 seconds, and at the end of `installUpstreamCrds`.
   */
  garbageCollector?: boolean;
}

export interface KubernetesLab {
  url: string;
  /** The path of the admin's kubeconfig. */
  kubeconfig: string;
  /** Self-contained YAML for "admin", "manager" or "tenant". All three may do anything. */
  kubeconfigFor: (user: string) => string;
  /** As admin. Resolves with stdout, or rejects with stderr. */
  kubectl: (args: string[], input?: string) => Promise<string>;
  /** As admin. A PATCH is a merge patch. */
  request: ApiRequest;
  /** Every request for a resource that "manager" or "tenant" has made so far, from the audit log. */
  requestsBy: (user: string) => Promise<AuditedRequest[]>;
  /** Takes file stems under `shared/upstream/crds`, and resolves once each kind is served. */
  installUpstreamCrds: (names: string[]) => Promise<void>;
  stop: () => Promise<void>;
}

/** Starts a private etcd and kube-apiserver on loopback. */
export function startKubernetes({ garbageCollector }: KubernetesOptions = {}): Promise<KubernetesLab> {
  return inSandbox("kubernetes", async (sandbox) => {
    const auditLog = await sandbox.write("audit.log", "");
    const endpoint = await startApiServer(sandbox, await startEtcd(sandbox), auditLog);
    const kubeconfig = await sandbox.write("kubeconfig", kubeconfigFor(endpoint, "admin"));
    const kubectlFlags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${sandbox.path("kubectl-cache")}`];
    const request = adminClient(endpoint);
    await untilReady(request);
    let collector = garbageCollector ? await startGarbageCollector(sandbox, kubeconfig) : undefined;

    return {
      url: endpoint.url,
      kubeconfig,
      kubeconfigFor: (user) => kubeconfigFor(endpoint, user),
      kubectl: (args, input) => run(programPath("kubernetes", "kubectl"), [...kubectlFlags, ...args], input),
      request,
      requestsBy: (user) => requestsBy(auditLog, user),
      async installUpstreamCrds(names) {
        await Promise.all(names.map((name) => installUpstreamCrd(request, name)));
        if (!collector) return;
        await collector.stop();
        collector = await startGarbageCollector(sandbox, kubeconfig);
      },
      stop: () => sandbox.close(),
    };
  });
}

async function untilReady(request: ApiRequest): Promise<void> {
  for (const path of ["/readyz", "/api/v1/namespaces/default"]) {
    await eventually(`the API server to serve ${path}`, async () => {
      const { status, body } = await request("GET", path);
      if (status !== 200) throw new Error(JSON.stringify(body));
      return true;
    });
  }
}
