import { installKubernetesRelease, installMotoRelease } from "./releases.ts";

export type ServiceName = "kubernetes" | "moto";

export interface Service {
  name: ServiceName;
  programs: string[];
  condaPackages: string[];
  /** Puts the makers' own build of every program in `<prefix>/bin`. */
  installRelease(prefix: string): Promise<void>;
}

export const services: Record<ServiceName, Service> = {
  kubernetes: {
    name: "kubernetes",
    programs: ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"],
    condaPackages: ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"],
    installRelease: installKubernetesRelease,
  },
  moto: {
    name: "moto",
    programs: ["moto_server"],
    condaPackages: ["moto=5.1", "flask", "flask-cors"],
    installRelease: installMotoRelease,
  },
};

export function remedyFor({ name, programs }: Service): string {
  return (
    `Put ${programs.join(", ")} on PATH, or put micromamba, mamba or conda on PATH ` +
    `and run the tests again to install ${name} from conda-forge into .lab/.`
  );
}
