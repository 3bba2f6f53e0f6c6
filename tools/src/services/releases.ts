import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { run } from "../process/run.ts";
import { downloadVerified } from "./download.ts";

const KUBERNETES_VERSION = "v1.34.3";
const ETCD_VERSION = "v3.5.21";
const GO_ARCHITECTURES: Partial<Record<string, string>> = { x64: "amd64", arm64: "arm64" };

export interface ReleaseSites {
  kubernetes: string;
  etcd: string;
}

const makers: ReleaseSites = {
  kubernetes: "https://dl.k8s.io/release",
  etcd: "https://github.com/etcd-io/etcd/releases/download",
};

export async function installKubernetesRelease(
  prefix: string,
  sites = makers,
  programs = ["kube-apiserver", "kube-controller-manager", "kubectl"],
  ofEtcd = "etcd",
): Promise<void> {
  const architecture = GO_ARCHITECTURES[process.arch];
  if (process.platform !== "linux" || !architecture) {
    throw new Error(`Kubernetes publishes no API server for ${process.platform} on ${process.arch}`);
  }
  const bin = join(prefix, "bin");
  await mkdir(bin, { recursive: true });
  for (const program of programs) {
    const url = `${sites.kubernetes}/${KUBERNETES_VERSION}/bin/linux/${architecture}/${program}`;
    await downloadVerified({
      url,
      checksumUrl: `${url}.sha256`,
      destination: join(bin, program),
      mode: 0o755,
    });
  }
  await installEtcd(bin, `${sites.etcd}/${ETCD_VERSION}`, `etcd-${ETCD_VERSION}-linux-${architecture}`, ofEtcd);
}

async function installEtcd(bin: string, release: string, build: string, program: string): Promise<void> {
  const archive = join(bin, `${build}.tar.gz`);
  await downloadVerified({
    url: `${release}/${build}.tar.gz`,
    checksumUrl: `${release}/SHA256SUMS`,
    destination: archive,
  });
  await run("tar", ["-xzf", archive, "-C", bin, "--no-same-owner", "--strip-components=1", `${build}/${program}`]);
  await rm(archive);
}

export async function installMotoRelease(prefix: string): Promise<void> {
  await run("python3", ["-m", "venv", prefix]);
  await run(join(prefix, "bin", "python"), ["-m", "pip", "install", "--quiet", "moto[server]==5.1.*"]);
}
