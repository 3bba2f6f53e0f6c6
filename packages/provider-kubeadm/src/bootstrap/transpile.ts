// Turns a Container Linux Config into Ignition 2.3. No maintained transpiler is packaged for Node or Debian. Pure.

import { type ContainerLinuxConfig, MEBIBYTES } from "../api/container-linux.ts";
import { isMapping } from "../api/prune.ts";

type Storage = NonNullable<ContainerLinuxConfig["storage"]>;
type Item<List extends unknown[] | undefined> = NonNullable<List>[number];

const camelCase = (key: string) => key.replaceAll(/_(.)/g, (_, letter: string) => letter.toUpperCase());

/** Most fields differ from Ignition's only in their spelling. */
function respelled(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(respelled);
  if (!isMapping(value)) return value;
  if ("function" in value && "sum" in value) return `${String(value.function)}-${String(value.sum)}`;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [camelCase(key), respelled(field)]));
}

const dataUrl = (text: string) => `data:;base64,${Buffer.from(text).toString("base64")}`;

const onRoot = <Node extends { filesystem?: string }>(node: Node) => ({
  ...node,
  filesystem: node.filesystem || "root",
});

function fileEntry({ contents: { inline = "", remote } = {}, ...file }: Item<Storage["files"]>) {
  const { url = dataUrl(inline), compression, verification } = remote ?? {};
  return {
    mode: 0o644,
    ...onRoot(file),
    contents: { source: url, compression, verification },
  };
}

const PARTITION_TYPES = new Map([
  ["raid_containing_root", "be9067b9-ea49-4f15-b4f6-f36f8c9e1818"],
  ["linux_filesystem_data", "0fc63daf-8483-4772-8e79-3d69d8477de4"],
  ["swap_partition", "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f"],
  ["raid_partition", "a19d880f-05fc-4d3b-a006-743f0f84911e"],
]);

function mebibytes(size: string | 0 | undefined): number | undefined {
  const [, amount = 0, unit = "M"] = MEBIBYTES.exec(String(size)) ?? [];
  return size === undefined ? undefined : Number(amount) * 1_024 ** "MGT".indexOf(unit);
}

const diskEntry = ({ partitions, ...disk }: Item<Storage["disks"]>) => ({
  ...disk,
  partitions: partitions?.map(({ size, start, type_guid: type, ...partition }) => ({
    ...partition,
    sizeMiB: mebibytes(size),
    startMiB: mebibytes(start),
    typeGuid: PARTITION_TYPES.get(type ?? "") ?? type,
  })),
});

const LOCKSMITH_VARIABLES = {
  window_start: "LOCKSMITHD_REBOOT_WINDOW_START",
  window_length: "LOCKSMITHD_REBOOT_WINDOW_LENGTH",
  group: "LOCKSMITHD_GROUP",
  etcd_endpoints: "LOCKSMITHD_ENDPOINT",
  etcd_cafile: "LOCKSMITHD_ETCD_CAFILE",
  etcd_certfile: "LOCKSMITHD_ETCD_CERTFILE",
  etcd_keyfile: "LOCKSMITHD_ETCD_KEYFILE",
  reboot_strategy: "REBOOT_STRATEGY",
};

function updateSettings({ update = {}, locksmith = {} }: ContainerLinuxConfig) {
  const lines = [
    ...Object.entries({ ...update, group: update.group?.toLowerCase() }).flatMap(([key, value]) =>
      value ? `${key.toUpperCase()}=${value}` : [],
    ),
    ...Object.entries(locksmith).map(
      ([key, value]) =>
        `${LOCKSMITH_VARIABLES[key as keyof typeof locksmith]}=${JSON.stringify(value === false ? "off" : value)}`,
    ),
  ];
  return lines.length > 0 ? [{ path: "/etc/coreos/update.conf", contents: { inline: `${lines.join("\n")}\n` } }] : [];
}

export function transpile(config: ContainerLinuxConfig): object {
  const { ignition, systemd, networkd, passwd, storage = {} } = config;
  return respelled({
    ignition,
    systemd,
    networkd,
    passwd,
    storage: {
      ...storage,
      disks: storage.disks?.map(diskEntry),
      files: [...(storage.files ?? []), ...updateSettings(config)].map(fileEntry),
      directories: storage.directories?.map((directory) => ({ mode: 0o755, ...onRoot(directory) })),
      links: storage.links?.map(onRoot),
    },
  }) as object;
}

/** Combines two configs as Ignition 2 does: lists are joined, and any other field of the later one wins. */
export function appended(first: unknown, second: unknown): unknown {
  if (Array.isArray(first) && Array.isArray(second)) return [...(first as unknown[]), ...(second as unknown[])];
  if (!isMapping(first) || !isMapping(second)) return second ?? first;
  return Object.fromEntries(
    Object.keys({ ...first, ...second }).map((key) => [key, appended(first[key], second[key])]),
  );
}
