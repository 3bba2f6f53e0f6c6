// A real etcd member, with the certificates that the real kubeadm issues from a cluster's etcd authority.

import { randomInt } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { eventually } from "../eventually.ts";
import { onFreePort } from "../process/ports.ts";
import { run } from "../process/run.ts";
import { inSandbox, type Sandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";
import { type PodPort, startPortForward } from "./port-forward.ts";

export interface EtcdMemberOptions {
  name: string;
  authority: { certificate: string; key: string };
  /** A member of the cluster to join. Without it, this one starts a cluster. */
  peer?: EtcdMember;
  /** What else its Node's kubelet forwards. */
  otherPorts?: PodPort[];
}

export interface EtcdMember {
  /** Where its Node's kubelet would listen. */
  kubeletPort: number;
  etcdctl(...args: string[]): Promise<string>;
  log(): Promise<string>;
  kill(): Promise<void>;
  stop(): Promise<void>;
}

async function issueCertificate(sandbox: Sandbox, { name, authority }: EtcdMemberOptions, address: string) {
  await mkdir(sandbox.path("etcd"));
  const [ca] = await Promise.all([
    sandbox.write("etcd/ca.crt", authority.certificate),
    sandbox.write("etcd/ca.key", authority.key),
  ]);
  const documents = [
    {
      kind: "InitConfiguration",
      localAPIEndpoint: { advertiseAddress: "10.255.0.1" },
      nodeRegistration: { name, criSocket: `unix://${sandbox.path("unused.sock")}` },
    },
    {
      kind: "ClusterConfiguration",
      // Without a version, kubeadm would ask the internet for one.
      kubernetesVersion: "v1.34.0",
      certificatesDir: sandbox.path(""),
      encryptionAlgorithm: "ECDSA-P256",
      etcd: { local: { serverCertSANs: [address] } },
    },
  ].map((document) => `---\n${JSON.stringify({ apiVersion: "kubeadm.k8s.io/v1beta4", ...document })}\n`);
  const config = await sandbox.write("kubeadm.yaml", documents.join(""));
  await run(programPath("kubeadm", "kubeadm"), ["init", "phase", "certs", "etcd-server", "--config", config]);
  return { ca, cert: sandbox.path("etcd/server.crt"), key: sandbox.path("etcd/server.key") };
}

export function startEtcdMember(options: EtcdMemberOptions): Promise<EtcdMember> {
  const { name, peer } = options;
  // Peers must know its URL before it listens, so a lost race for a port could not be retried. With a loopback
  // address of its own there is no race.
  const host = `127.${randomInt(1, 255)}.${randomInt(256)}.${randomInt(1, 255)}`;
  const freePort = () => onFreePort((port) => Promise.resolve(port));
  return inSandbox("etcd", async (sandbox) => {
    const { ca, cert, key } = await issueCertificate(sandbox, options, host);
    const port = await freePort();
    const peerPort = await eventually("another port", async () => [await freePort()].find((other) => other !== port));
    const [url, peerUrl] = [`https://${host}:${port}`, `https://${host}:${peerPort}`];
    const added = await peer?.etcdctl("member", "add", name, `--peer-urls=${peerUrl}`);
    const tls = (prefix: string) =>
      [`cert-file=${cert}`, `key-file=${key}`, `trusted-ca-file=${ca}`, "client-cert-auth"].map(
        (flag) => `--${prefix}${flag}`,
      );
    const etcd = await sandbox.start({
      program: programPath("kubernetes", "etcd"),
      args: [
        `--name=${name}`,
        `--data-dir=${sandbox.path("data")}`,
        ...["listen", "advertise"].map((use) => `--${use}-client-urls=${url}`),
        ...["listen", "initial-advertise"].map((use) => `--${use}-peer-urls=${peerUrl}`),
        `--initial-cluster=${/ETCD_INITIAL_CLUSTER="(.*)"/.exec(added ?? "")?.[1] ?? `${name}=${peerUrl}`}`,
        `--initial-cluster-state=${peer ? "existing" : "new"}`,
        ...tls(""),
        ...tls("peer-"),
        // etcd's own guard against losing quorum would hide a mistake of the code under test.
        "--strict-reconfig-check=false",
        "--unsafe-no-fsync",
        // A busy machine must not cause elections.
        "--election-timeout=2500",
        "--logger=zap",
        `--log-outputs=stderr,${sandbox.path("log")}`,
      ],
      env: process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {},
      ready: /serving client traffic securely/,
    });
    const kubelet = await startPortForward({
      tls: { cert: await readFile(cert), key: await readFile(key) },
      ports: [{ pod: `etcd-${name}`, port: 2379, to: { host, port } }, ...(options.otherPorts ?? [])],
    });
    const flags = [
      `--endpoints=${url}`,
      `--cacert=${ca}`,
      `--cert=${cert}`,
      `--key=${key}`,
      "--dial-timeout=60s",
      "--command-timeout=60s",
    ];
    return {
      kubeletPort: kubelet.port,
      etcdctl: (...args) => run(programPath("kubeadm", "etcdctl"), [...flags, ...args]),
      log: () => readFile(sandbox.path("log"), "utf8"),
      kill: () => etcd.stop(),
      stop: () => (kubelet.stop(), sandbox.close()),
    };
  });
}
