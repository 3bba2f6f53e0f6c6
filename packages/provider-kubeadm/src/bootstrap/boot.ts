import type { ConfigSpec, User } from "../api/config.ts";

export interface File {
  path: string;
  /** With any base64 taken off. */
  content: Buffer;
  gzipped?: boolean;
  /** Its author encoded it, so placeholders in it are only text. */
  literal?: boolean;
  owner?: string;
  permissions?: string;
  append?: boolean;
}

/** All that a machine is to do at its first boot, with nothing left to look up. */
export interface Boot extends Omit<ConfigSpec, "files" | "users"> {
  files: File[];
  users: Omit<User, "passwdFrom">[];
  action: "init" | "join";
  /** In YAML. */
  kubeadmConfiguration: string;
}

/** Infrastructure providers look for the file that it leaves. */
export function kubeadmCommand({ action, verbosity }: Boot, configPath: string): string {
  const level = verbosity === undefined ? "" : ` --v ${verbosity}`;
  const sentinel = "mkdir -p /run/cluster-api && echo success > /run/cluster-api/bootstrap-success.complete";
  return `kubeadm ${action} --config ${configPath}${level} && ${sentinel}`;
}

export const kubeadmFile = (boot: Boot, path: string): File => ({
  path,
  content: Buffer.from(boot.kubeadmConfiguration),
  owner: "root:root",
  permissions: "0640",
});
