import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { DEBIAN_PYTHON, unpackBmcTools, unpackPromtool, unpackRuntime, unpackValidators } from "./debian.ts";
import { installKubernetesRelease, installMotoRelease } from "./releases.ts";

export type ServiceName =
  | "kubernetes"
  | "kubeadm"
  | "validators"
  | "host"
  | "bmc"
  | "moto"
  | "linters"
  | "helm"
  | "prometheus";

export interface Service<Name extends string = ServiceName> {
  name: Name;
  programs: string[];
  /** None where it comes from Debian. */
  condaPackages: string[];
  /** Puts the makers' own build of every program in `<prefix>/bin`. */
  installRelease(prefix: string): Promise<void>;
  /** What this machine lacks that no install into .lab/ could give it. */
  obstacle?(): string | undefined;
}

export const services: Record<ServiceName, Service> = {
  kubernetes: {
    name: "kubernetes",
    programs: ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"],
    condaPackages: ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"],
    installRelease: installKubernetesRelease,
  },
  kubeadm: {
    name: "kubeadm",
    programs: ["kubeadm", "kubelet", "etcdctl"],
    condaPackages: ["kubernetes-server=1.34", "etcd"],
    installRelease: (prefix) => installKubernetesRelease(prefix, undefined, ["kubeadm", "kubelet"], "etcdctl"),
  },
  validators: {
    name: "validators",
    programs: ["cloud-init-python", "cloud-init-schema", "ignition-validate"],
    condaPackages: [],
    installRelease: unpackValidators,
    obstacle: () => (existsSync(DEBIAN_PYTHON) ? undefined : "cloud-init needs Debian's package python3."),
  },
  host: {
    name: "host",
    programs: ["containerd", "busybox"],
    condaPackages: [],
    installRelease: unpackRuntime,
    obstacle: () =>
      spawnSync("unshare", ["--net", "--mount", "--uts", "--pid", "--fork", "true"]).status === 0
        ? undefined
        : "A kubelet needs namespaces of its own: run the tests as root, on Linux.",
  },
  linters: {
    name: "linters",
    programs: ["actionlint", "kustomize"],
    condaPackages: ["actionlint", "kustomize"],
    installRelease: () => Promise.reject(new Error("they come only from conda-forge")),
  },
  helm: {
    name: "helm",
    programs: ["helm"],
    condaPackages: ["kubernetes-helm=4"],
    installRelease: () => Promise.reject(new Error("it comes only from conda-forge")),
  },
  prometheus: {
    name: "prometheus",
    programs: ["promtool"],
    condaPackages: [],
    installRelease: unpackPromtool,
  },
  bmc: {
    name: "bmc",
    programs: ["ipmi_sim", "ipmitool", "redfishtool", "bmc-python"],
    condaPackages: [],
    installRelease: unpackBmcTools,
    obstacle: () => (existsSync(DEBIAN_PYTHON) ? undefined : "sushy and redfishtool need Debian's package python3."),
  },
  moto: {
    name: "moto",
    programs: ["moto_server"],
    condaPackages: ["moto=5.1", "flask", "flask-cors"],
    installRelease: installMotoRelease,
  },
};

export function remedyFor({ name, programs, condaPackages }: Service): string {
  if (condaPackages.length === 0)
    return `On Debian 12, run apt-get update and then the tests again, to unpack ${name} into .lab/.`;
  return (
    `Put ${programs.join(", ")} on PATH, or put micromamba, mamba or conda on PATH ` +
    `and run the tests again to install ${name} from conda-forge into .lab/.`
  );
}
