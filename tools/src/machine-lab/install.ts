import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { labFolder } from "../folders.ts";
import { install } from "../services/install.ts";
import { isExecutable } from "../services/locate.ts";
import { SCRIPT } from "./lab.ts";

/** What machines can run: the second is one minor version after the first. */
export const VERSIONS = ["v1.33.4", "v1.34.3"] as const;

const folderOf = (version: string) => join(labFolder, `kubernetes-${version}`, "bin");

export const kubectlOfLab = () => join(folderOf(VERSIONS[1]), "kubectl");

async function programsOf(version: string): Promise<string> {
  const folder = folderOf(version);
  if (isExecutable(join(folder, "kubeadm"))) return folder;
  console.error(`Installing Kubernetes ${version} into .lab/. This happens once.`);
  const number = version.slice(1);
  await install(
    {
      name: `kubernetes-${version}`,
      programs: ["kubeadm", "kubelet", "kubectl", "coredns"],
      condaPackages: [`kubernetes-server=${number}`, `kubernetes-client=${number}`, "coredns"],
      installRelease: () => Promise.reject(new Error("The machine lab needs micromamba, mamba or conda on PATH")),
    },
    labFolder,
  );
  return folder;
}

/** Runs a command of the lab with its output shown. Resolves with its exit status. */
export async function showing(...args: string[]): Promise<number> {
  const [code] = (await once(spawn(SCRIPT, args, { stdio: "inherit" }), "exit")) as [number | null];
  return code ?? 1;
}

export async function installMachineLab(): Promise<void> {
  const folders: string[] = [];
  for (const version of VERSIONS) folders.push(await programsOf(version));
  if ((await showing("install", join(folders[0]!, "coredns"), ...folders)) !== 0)
    throw new Error("The machine lab could not be installed");
}
