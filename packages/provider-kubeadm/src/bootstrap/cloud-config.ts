// Pure.

import { isUtf8 } from "node:buffer";
import { PARTITION_TYPES } from "../api/config.ts";
import { prune } from "../api/prune.ts";
import { type Boot, type File, kubeadmCommand, kubeadmFile } from "./boot.ts";
import { hasPlaceholders, toYaml } from "./yaml.ts";

/** Where Cluster API puts them, and so where users' commands look. */
const CONFIG_PATHS = { init: "/run/kubeadm/kubeadm.yaml", join: "/run/kubeadm/kubeadm-join-config.yaml" };

function fileEntry({ path, owner, permissions, append, content, gzipped, literal }: File) {
  const encoding = gzipped ? "gzip+base64" : literal || !isUtf8(content) ? "base64" : undefined;
  return { path, owner, permissions, append, encoding, content: content.toString(encoding && "base64") };
}

const userEntry = (user: Boot["users"][number]) => ({
  name: user.name,
  gecos: user.gecos,
  groups: user.groups,
  homedir: user.homeDir,
  shell: user.shell,
  primary_group: user.primaryGroup,
  passwd: user.passwd,
  lock_passwd: user.lockPassword,
  sudo: user.sudo,
  ssh_authorized_keys: user.sshAuthorizedKeys,
});

function diskEntries({ partitions = [], filesystems = [] }: NonNullable<Boot["diskSetup"]> = {}) {
  const disks = partitions.map(({ device, layout, diskLayout, overwrite, tableType }) => {
    const shares = diskLayout?.map(({ percentage, partitionType: type = "Linux" }) =>
      type === "Linux" ? percentage : [percentage, PARTITION_TYPES.get(type) ?? type],
    );
    return [device, { table_type: tableType, layout: shares ?? layout, overwrite }] as const;
  });
  return {
    disk_setup: Object.fromEntries(disks),
    fs_setup: filesystems.map(({ replaceFS, extraOpts, ...rest }) => ({
      ...rest,
      replace_fs: replaceFS,
      extra_opts: extraOpts,
    })),
  };
}

/** Jinja would take the `{#` of a shell's `${#list[@]}` for the start of a comment. */
const withoutComments = (text: string) =>
  text.replaceAll(/\{%-?\s*raw\b.*?\bendraw\s*-?%\}|\{#/gs, (found) => (found === "{#" ? "{{ '{#' }}" : found));

/** cloud-init drops the line break after a tag. One that ends a raw block, a command or a file must stay. */
const withLineBreaks = (text: string) => text.replaceAll(/^( *)\S(?:.*endraw\s*%\}\n|.*%\}\n(?!\1))/gm, "$&\n");

export function cloudConfig(boot: Boot): string {
  const configPath = CONFIG_PATHS[boot.action];
  const { preKubeadmCommands = [], postKubeadmCommands = [] } = boot;
  const body = toYaml(
    prune({
      bootcmd: boot.bootCommands,
      write_files: [...boot.files, kubeadmFile(boot, configPath)].map(fileEntry),
      runcmd: [...preKubeadmCommands, kubeadmCommand(boot, configPath), ...postKubeadmCommands],
      users: boot.users.map(userEntry),
      ntp: boot.ntp,
      ...diskEntries(boot.diskSetup),
      mounts: boot.mounts,
    }),
  );
  return hasPlaceholders(body)
    ? `## template: jinja\n#cloud-config\n${withLineBreaks(withoutComments(body))}`
    : `#cloud-config\n${body}`;
}
