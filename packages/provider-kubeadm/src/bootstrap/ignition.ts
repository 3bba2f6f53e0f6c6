// Pure.

import { readContainerLinuxConfig } from "../api/container-linux.ts";
import { prune } from "../api/prune.ts";
import { type Boot, type File, kubeadmCommand, kubeadmFile } from "./boot.ts";
import { appended, transpile } from "./transpile.ts";

/** Where Cluster API puts it, and so where users' commands look. */
const CONFIG_PATH = "/etc/kubeadm.yml";
const SCRIPT_PATH = "/etc/kubeadm.sh";

const UNIT = `[Unit]
Description=Start or join a Kubernetes cluster
ConditionPathExists=${CONFIG_PATH}
Wants=network-online.target
After=network-online.target containerd.service

[Service]
Type=oneshot
ExecStart=${SCRIPT_PATH}

[Install]
WantedBy=multi-user.target
`;

const textFile = (path: string, permissions: string, lines: string[]): File => ({
  path,
  permissions,
  content: Buffer.from(`${lines.join("\n")}\n`),
});

/** Moving the configuration away keeps the unit from running again at the next boot. */
const script = (boot: Boot) =>
  textFile(SCRIPT_PATH, "0700", [
    "#!/bin/bash",
    "set -e",
    ...(boot.preKubeadmCommands ?? []),
    `${kubeadmCommand(boot, CONFIG_PATH)} || exit`,
    `mv ${CONFIG_PATH} /run/cluster-api/`,
    ...(boot.postKubeadmCommands ?? []),
  ]);

/** sudo skips a file with a dot in its name, which a user's name may have. */
function sudoers({ users }: Boot): File[] {
  const rules = users.flatMap(({ name, sudo }) => (sudo ? [`${name} ${sudo}`] : []));
  return rules.length > 0 ? [textFile("/etc/sudoers.d/ironherd", "0440", rules)] : [];
}

function timeServers({ ntp: { enabled, servers = [] } = {} }: Boot): File[] {
  if (enabled === false || servers.length === 0) return [];
  return [textFile("/etc/systemd/timesyncd.conf.d/ironherd.conf", "0644", ["[Time]", `NTP=${servers.join(" ")}`])];
}

const FSTAB_DEFAULTS = ["", "", "auto", "defaults", "0", "0"];

function fstab({ mounts = [], diskSetup }: Boot): File[] {
  const isLabel = (device: string) => diskSetup?.filesystems?.some(({ label }) => label === device);
  const lines = mounts.map(([device = "", ...rest]) =>
    [isLabel(device) ? `LABEL=${device}` : device, ...rest, ...FSTAB_DEFAULTS.slice(rest.length + 1)]
      .map((field) => field.replaceAll(" ", "\\040"))
      .join(" "),
  );
  return lines.length > 0 ? [{ ...textFile("/etc/fstab", "0644", lines), append: true }] : [];
}

const account = (name: string | undefined) => (name && /^\d+$/.test(name) ? { id: Number(name) } : { name });

function fileEntry({ path, content, gzipped, owner, permissions = "0644", append }: File) {
  const [user, group] = owner?.split(":") ?? [];
  const body = { source: `data:;base64,${content.toString("base64")}`, compression: gzipped ? "gzip" : undefined };
  return {
    path,
    mode: Number.parseInt(permissions.replace("o", ""), 8),
    user: account(user),
    group: account(group),
    ...(append ? { append: [body] } : { overwrite: true, contents: body }),
  };
}

const userEntry = (user: Boot["users"][number]) => ({
  name: user.name,
  gecos: user.gecos,
  groups: user.groups?.split(",").map((group) => group.trim()),
  homeDir: user.homeDir,
  shell: user.shell,
  primaryGroup: user.primaryGroup,
  // As with cloud-init, a password is locked unless the user says otherwise.
  passwordHash: user.passwd && (user.lockPassword === false ? user.passwd : `!${user.passwd}`),
  sshAuthorizedKeys: user.sshAuthorizedKeys,
});

const diskEntries = ({ partitions = [], filesystems = [] }: NonNullable<Boot["diskSetup"]> = {}) => ({
  disks: partitions.map(({ device, layout, overwrite }) => ({
    device,
    wipeTable: overwrite,
    partitions: layout ? [{ number: 1 }] : [],
  })),
  filesystems: filesystems.map(({ device, filesystem, label, overwrite, extraOpts }) => ({
    device,
    format: filesystem,
    label,
    wipeFilesystem: overwrite,
    options: extraOpts,
  })),
});

/** Version 2 names the filesystem of each file, and has one list for files that are written and appended to. */
function asVersion2({
  files,
  disks,
  filesystems,
}: ReturnType<typeof diskEntries> & { files: ReturnType<typeof fileEntry>[] }) {
  return {
    disks,
    filesystems: filesystems.map((mount) => ({ name: mount.label, mount })),
    files: files.map((file) => ({
      ...file,
      filesystem: "root",
      ...("append" in file && { append: true, contents: file.append[0] }),
    })),
  };
}

/** Version 3.2, or 2.3 with a Container Linux Config, whose features version 3 lacks in part. */
export function ignition(boot: Boot): string {
  const files = [
    ...boot.files,
    ...sudoers(boot),
    ...timeServers(boot),
    ...fstab(boot),
    kubeadmFile(boot, CONFIG_PATH),
    script(boot),
  ];
  const clash = files.find(({ path }, index) => files.findIndex((other) => other.path === path) < index);
  if (clash) throw new Error(`spec.files cannot hold ${clash.path}, which is written for another field`);
  const timeSync = boot.ntp && [{ name: "systemd-timesyncd.service", enabled: boot.ntp.enabled ?? true }];
  const storage = { ...diskEntries(boot.diskSetup), files: files.map(fileEntry) };
  const config = {
    ignition: { version: "3.2.0" },
    passwd: { users: boot.users.map(userEntry) },
    storage,
    systemd: { units: [{ name: "kubeadm.service", enabled: true, contents: UNIT }, ...(timeSync ?? [])] },
  };
  const { additionalConfig } = boot.ignition?.containerLinuxConfig ?? {};
  if (!additionalConfig) return JSON.stringify(prune(config));
  const base = { ...config, ignition: { version: "2.3.0" }, storage: asVersion2(storage) };
  return JSON.stringify(prune(appended(base, transpile(readContainerLinuxConfig(additionalConfig).config!))));
}
