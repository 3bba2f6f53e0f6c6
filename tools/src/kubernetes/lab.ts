import { eventually } from "../eventually.ts";
import { run } from "../process/run.ts";
import { inSandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";
import { requestsBy, type AuditedRequest } from "./audit.ts";
import { adminClient, type ApiRequest } from "./client.ts";
import { startApiServer, startEtcd, startGarbageCollector } from "./control-plane.ts";
import { compact, customObjectsOf } from "./etcd.ts";
import { installUpstreamCrd } from "./upstream-crds.ts";
import { kubeconfigFor } from "./users.ts";

export interface KubernetesOptions {
  /**
   * Makes owner references cascade and deleted namespaces empty. The collector looks for new kinds every
   * 30 seconds, and at the end of `installUpstreamCrds`.
   */
  garbageCollector?: boolean;
  /** etcd syncs each write, which it must for `restart` to lose none. */
  durable?: boolean;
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
  requestsBy: (user: string, also?: { discovery: boolean }) => Promise<AuditedRequest[]>;
  /** Takes file stems under `shared/upstream/crds`, and resolves once each kind is served. */
  installUpstreamCrds: (names: string[]) => Promise<void>;
  /** Kills one of the two, runs `meanwhile`, and resolves once the API server is ready again. */
  restart: (server: "apiServer" | "etcd", meanwhile?: () => Promise<unknown>) => Promise<void>;
  /** Makes etcd forget its history. */
  compact: () => Promise<void>;
  /** Every Secret, Event and custom resource. */
  contents: () => Promise<object[]>;
  stop: () => Promise<void>;
}

/** Those that this process has started and not yet stopped. */
export const runningKubernetes = new Set<KubernetesLab>();

/** Starts a private etcd and kube-apiserver on loopback. */
export function startKubernetes({ garbageCollector, durable }: KubernetesOptions = {}): Promise<KubernetesLab> {
  return inSandbox("kubernetes", async (sandbox) => {
    const auditLog = await sandbox.write("audit.log", "");
    const etcd = await startEtcd(sandbox, durable);
    const endpoint = await startApiServer(sandbox, etcd.url, auditLog);
    const kubeconfig = await sandbox.write("kubeconfig", kubeconfigFor(endpoint, "admin"));
    const kubectlFlags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${sandbox.path("kubectl-cache")}`];
    const request = adminClient(endpoint);
    await untilReady(request);
    let collector = garbageCollector ? await startGarbageCollector(sandbox, kubeconfig) : undefined;

    const lab: KubernetesLab = {
      url: endpoint.url,
      kubeconfig,
      kubeconfigFor: (user) => kubeconfigFor(endpoint, user),
      kubectl: (args, input) => run(programPath("kubernetes", "kubectl"), [...kubectlFlags, ...args], input),
      request,
      requestsBy: (user, also) => requestsBy(auditLog, user, also),
      async installUpstreamCrds(names) {
        await Promise.all(names.map((name) => installUpstreamCrd(request, name)));
        if (!collector) return;
        await collector.stop();
        collector = await startGarbageCollector(sandbox, kubeconfig);
      },
      async restart(server, meanwhile) {
        await (server === "etcd" ? etcd : endpoint).restart(meanwhile);
        await untilReady(request);
      },
      compact: () => compact(etcd.url),
      contents: () => contentsOf(request, etcd.url),
      stop() {
        runningKubernetes.delete(lab);
        return sandbox.close();
      },
    };
    runningKubernetes.add(lab);
    return lab;
  });
}

async function contentsOf(request: ApiRequest, etcdUrl: string): Promise<object[]> {
  const { groups } = (await request<{ groups: { name: string }[] }>("GET", "/apis")).body;
  const custom = groups.filter(({ name }) => name.includes(".") && !name.endsWith(".k8s.io"));
  const builtIn = async (kind: string) => {
    const { body } = await request<{ items: object[] }>("GET", `/api/v1/${kind.toLowerCase()}s`);
    return body.items.map((item) => ({ kind, ...item }));
  };
  const lists = [builtIn("Secret"), builtIn("Event"), ...custom.map(({ name }) => customObjectsOf(etcdUrl, name))];
  return (await Promise.all(lists)).flat();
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
