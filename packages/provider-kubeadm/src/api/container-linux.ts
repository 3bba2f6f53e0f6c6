// Flatcar's Container Linux Config: its fields, and what is wrong with one. Pure.

import {
  messageOf,
  parseYamlDocument,
  type Problem,
  UNKNOWN_FIELD,
  unsupported,
  validate,
  withoutNulls,
} from "@ironherd/core/provider";
import * as z from "zod";

const text = z.string().optional();
const flag = z.boolean().optional();
const whole = z.int().min(0).optional();
const list = <Item extends z.ZodType>(item: Item) => z.array(item).optional();
const texts = list(z.string());
const absolutePath = z.string().startsWith("/", "must be an absolute path");
const url = z.string().regex(/^(https?|tftp|s3|oem|data):/, "must be an http, https, tftp, s3, oem or data URL");

const hash = z.object({ function: z.literal("sha512"), sum: z.string().regex(/^[\da-f]{128}$/i, "must be a SHA-512") });
const verification = z.object({ hash: hash.optional() }).optional();
const source = z.object({ source: url, verification });

const account = z.object({ id: whole, name: text }).optional();
const node = z.object({ filesystem: text, path: absolutePath, user: account, group: account, overwrite: flag });
const mode = z.int().min(0).max(0o7777).optional();

const contents = z
  .object({
    inline: text,
    remote: z.object({ url, compression: z.enum(["", "gzip"]).optional(), verification }).optional(),
    local: unsupported(),
  })
  .refine(({ inline, remote }) => !(inline && remote), "takes inline or remote, not both");

export const MEBIBYTES = /^(\d+)([MGT])i?B$/;
const size = z
  .custom<string | 0>(
    (value) => [0, "0"].includes(value as 0) || MEBIBYTES.test(String(value)),
    "must be a size such as 8GiB",
  )
  .optional();

const partition = z.object({ label: text, number: whole, size, start: size, guid: text, type_guid: text });
const mount = z.object({
  device: absolutePath,
  format: z.enum(["ext4", "btrfs", "xfs", "vfat", "swap"]),
  wipe_filesystem: flag,
  label: text,
  uuid: text,
  options: texts,
  create: z.object({ force: flag, options: texts }).optional(),
});

const storage = z.object({
  disks: list(z.object({ device: absolutePath, wipe_table: flag, partitions: list(partition) })),
  raid: list(z.object({ name: z.string(), level: z.string(), devices: texts, spares: whole, options: texts })),
  filesystems: list(z.object({ name: text, path: absolutePath.optional(), mount: mount.optional() })),
  files: list(node.extend({ mode, append: flag, contents: contents.optional() })),
  directories: list(node.extend({ mode })),
  links: list(node.extend({ target: z.string(), hard: flag })),
});

const dropins = list(z.object({ name: z.string().endsWith(".conf", "must end in .conf"), contents: text }));
const unitName = (types: string) => z.string().regex(new RegExp(`\\.(${types})$`), "must end in the type of the unit");
const systemdUnit = z.object({
  name: unitName("service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope"),
  enable: flag,
  enabled: flag,
  mask: flag,
  contents: text,
  dropins,
});

const userSettings = z.object({
  uid: whole,
  gecos: text,
  home_dir: text,
  no_create_home: flag,
  primary_group: text,
  groups: texts,
  no_user_group: flag,
  no_log_init: flag,
  system: flag,
  shell: text,
});
const user = userSettings.extend({
  name: z.string(),
  password_hash: text,
  ssh_authorized_keys: texts,
  create: userSettings.optional(),
});

const config = z.object({
  version: z.literal(0).optional(),
  ignition: z
    .object({
      config: z.object({ append: list(source), replace: source.optional() }).optional(),
      timeouts: z.object({ http_response_headers: whole, http_total: whole }).optional(),
      security: z.object({ tls: z.object({ certificate_authorities: list(source) }).optional() }).optional(),
    })
    .optional(),
  storage: storage.optional(),
  systemd: z.object({ units: list(systemdUnit) }).optional(),
  networkd: z
    .object({ units: list(z.object({ name: unitName("link|netdev|network"), contents: text, dropins })) })
    .optional(),
  passwd: z
    .object({
      users: list(user),
      groups: list(z.object({ name: z.string(), gid: whole, password_hash: text, system: flag })),
    })
    .optional(),
  update: z
    .object({
      group: text,
      server: text,
      pcr_policy_server: text,
      download_user: text,
      download_password: text,
      machine_alias: text,
    })
    .optional(),
  locksmith: z
    .object({
      // YAML 1.1 reads a bare `off` as false.
      reboot_strategy: z.literal(["reboot", "etcd-lock", "off", false]).optional(),
      window_start: text,
      window_length: text,
      group: text,
      etcd_endpoints: text,
      etcd_cafile: text,
      etcd_certfile: text,
      etcd_keyfile: text,
    })
    .optional(),
  docker: unsupported(),
  etcd: unsupported(),
  flannel: unsupported(),
});
export type ContainerLinuxConfig = z.infer<typeof config>;

export interface ReadConfig {
  config?: ContainerLinuxConfig;
  /** Their paths are inside the config. */
  problems: Problem[];
}

/** An unknown field is only a warning unless the config is strict, as with Flatcar's own transpiler. */
export function readContainerLinuxConfig(yaml: string, strict = false): ReadConfig {
  let document: unknown;
  try {
    document = withoutNulls(parseYamlDocument(yaml, "kubectl")) ?? {};
  } catch (error) {
    return { problems: [{ path: [], message: `is not YAML: ${messageOf(error)}` }] };
  }
  const { value, problems } = validate(config, document);
  const isUnknown = ({ message }: Problem) => message.startsWith(UNKNOWN_FIELD);
  return { config: value, problems: problems.map((one) => ({ ...one, warning: !strict && isUnknown(one) })) };
}
