import { generateKeyPairSync } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { Daemon, DaemonSpec } from "../process/daemon.ts";
import { onFreePort } from "../process/ports.ts";
import type { Sandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";
import { auditPolicy } from "./audit.ts";
import { issueTokens, tokenFile, type Endpoint } from "./users.ts";

export interface Server {
  url: string;
  /** Kills it as a crash would, and resolves once another has taken over its port and its data. */
  restart: (meanwhile?: () => Promise<unknown>) => Promise<void>;
}

async function startServer(sandbox: Sandbox, url: string, spec: DaemonSpec): Promise<Server> {
  let daemon = await sandbox.start(spec);
  return {
    url,
    async restart(meanwhile) {
      await daemon.stop();
      await meanwhile?.();
      daemon = await sandbox.start(spec);
    },
  };
}

export function startEtcd(sandbox: Sandbox, durable = false): Promise<Server> {
  return onFreePort((port) => {
    const url = `http://127.0.0.1:${port}`;
    return startServer(sandbox, url, {
      program: programPath("kubernetes", "etcd"),
      args: [
        `--data-dir=${sandbox.path(`etcd-${port}`)}`,
        `--listen-client-urls=${url}`,
        `--advertise-client-urls=${url}`,
        "--listen-peer-urls=http://127.0.0.1:0",
        ...(durable ? [] : ["--unsafe-no-fsync"]),
      ],
      // etcd 3.4 refuses to start on Arm without this.
      env: process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {},
      ready: /ready to serve client requests/,
    });
  });
}

export async function startApiServer(sandbox: Sandbox, etcdUrl: string, auditLog: string): Promise<Endpoint & Server> {
  const tokens = issueTokens();
  const signingKey = await sandbox.write("service-accounts.key", newPrivateKey());
  const args = [
    `--etcd-servers=${etcdUrl}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/16",
    // Given no certificate, the server writes one for 127.0.0.1 here, with the authority that signed it.
    `--cert-dir=${sandbox.path("certificates")}`,
    "--authorization-mode=RBAC",
    `--token-auth-file=${await sandbox.write("tokens.csv", tokenFile(tokens))}`,
    "--service-account-issuer=https://127.0.0.1",
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    // No controller creates default service accounts, so this plugin would refuse every Pod.
    "--disable-admission-plugins=ServiceAccount",
    "--enable-priority-and-fairness=false",
    `--audit-policy-file=${await sandbox.write("audit-policy.json", auditPolicy)}`,
    `--audit-log-path=${auditLog}`,
    "--audit-log-mode=blocking",
    // In megabytes: large enough that the log is never rotated.
    "--audit-log-maxsize=100000",
  ];
  const server = await onFreePort((port) =>
    startServer(sandbox, `https://127.0.0.1:${port}`, {
      program: programPath("kubernetes", "kube-apiserver"),
      args: [...args, `--secure-port=${port}`],
      // Trades memory for less time spent collecting garbage.
      env: { GOGC: "200" },
      ready: /Serving securely on/,
    }),
  );
  const certificateAuthority = await readFile(sandbox.path("certificates/apiserver.crt"), "utf8");
  return { ...server, certificateAuthority, tokens };
}

export function startGarbageCollector(sandbox: Sandbox, kubeconfig: string): Promise<Daemon> {
  return sandbox.start({
    program: programPath("kubernetes", "kube-controller-manager"),
    args: [
      `--kubeconfig=${kubeconfig}`,
      "--controllers=garbage-collector-controller,namespace-controller",
      "--secure-port=0",
      "--leader-elect=false",
      "--kube-api-qps=500",
      "--kube-api-burst=1000",
    ],
    ready: /Proceeding to collect garbage/,
  });
}

function newPrivateKey(): string {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return privateKey.export({ type: "sec1", format: "pem" }).toString();
}
