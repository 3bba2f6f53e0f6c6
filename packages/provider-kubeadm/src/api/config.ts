// What a machine is given beside kubeadm's settings, and the whole of a KubeadmConfig's spec.

import * as z from "zod";
import { clusterConfiguration, initConfiguration, joinConfiguration, list, text, texts } from "./kubeadm.ts";

const flag = z.boolean().optional();
const commands = list(z.string());
const oneLine = text.regex(/^[^\n\r]*$/, "must be one line");
const accountName = text.regex(/^[^\s/:]+$/, 'must have no space, "/" or ":"');

const fromSecret = z.object({ secret: z.object({ name: text, key: text }) }).optional();
export type FromSecret = NonNullable<z.infer<typeof fromSecret>>;

const file = z
  .object({
    path: text,
    content: z.string().optional(),
    contentFrom: fromSecret.describe("A key of a Secret in this namespace."),
    contentFormat: z.enum(["Raw", "Template"]).optional().describe("A Go template may use .controlPlane.version."),
    encoding: z.enum(["base64", "gzip", "gzip+base64"]).optional(),
    owner: z.string().optional().describe('"user" or "user:group".'),
    permissions: z
      .string()
      .regex(/^(0o?)?[0-7]{3,4}$/, 'must be octal, such as "0640"')
      .optional(),
    append: flag,
  })
  .refine(({ content, contentFrom }) => !(content && contentFrom), "takes content or contentFrom, not both")
  .refine(({ content = "", encoding }) => !encoding?.endsWith("base64") || /^[\w+/=\s-]*$/.test(content), {
    path: ["content"],
    error: "must be base64, as its encoding says",
  });

const user = z
  .object({
    name: accountName,
    gecos: oneLine.optional(),
    groups: oneLine.optional().describe("Separated by commas."),
    homeDir: oneLine.optional(),
    shell: oneLine.optional(),
    primaryGroup: accountName.optional(),
    passwd: oneLine.optional().describe("A hash."),
    passwdFrom: fromSecret,
    lockPassword: flag,
    sudo: oneLine.optional(),
    sshAuthorizedKeys: list(z.string().min(1)),
    inactive: flag.describe("It has no effect, as with Cluster API."),
  })
  .refine(({ passwd, passwdFrom }) => !(passwd && passwdFrom), "takes passwd or passwdFrom, not both");

/** Hexadecimal codes. cloud-init's schema prefers those that can be written as a number. */
export const PARTITION_TYPES = new Map<string, string | number>([
  ["Linux", 83],
  ["LinuxSwap", 82],
  ["LinuxRAID", "fd"],
  ["LVM", "8e"],
  ["Fat32", "0c"],
  ["NTFS", "07"],
  ["LinuxExtended", 85],
]);
const partitionType = z
  .string()
  .refine(
    (type) => PARTITION_TYPES.has(type) || z.guid().safeParse(type).success,
    `must be a GUID or one of ${[...PARTITION_TYPES.keys()].join(", ")}`,
  );

const partition = z
  .object({
    device: text,
    layout: flag.describe("True makes one partition of the whole device."),
    diskLayout: list(z.object({ percentage: z.int32().min(1).max(100), partitionType: partitionType.optional() })),
    overwrite: flag,
    tableType: z.enum(["mbr", "gpt"]).optional(),
  })
  .refine(({ layout, diskLayout }) => (layout === undefined) !== !diskLayout, "needs either layout or diskLayout");

const filesystem = z.object({
  device: text,
  filesystem: text,
  label: text.optional(),
  partition: text.optional(),
  overwrite: flag,
  replaceFS: text.optional(),
  extraOpts: texts,
});

export const configSpec = z.object({
  clusterConfiguration: clusterConfiguration.optional(),
  initConfiguration: initConfiguration.optional(),
  joinConfiguration: joinConfiguration.optional(),
  files: list(file),
  users: list(user),
  bootCommands: commands.describe("Run early on every boot."),
  preKubeadmCommands: commands,
  postKubeadmCommands: commands,
  ntp: z.object({ enabled: flag, servers: list(oneLine) }).optional(),
  diskSetup: z.object({ partitions: list(partition), filesystems: list(filesystem) }).optional(),
  mounts: list(z.array(oneLine).min(1).max(6)).describe("The fields of lines of /etc/fstab."),
  format: z.enum(["cloud-config", "ignition"]).optional().describe("cloud-config unless set."),
  ignition: z
    .object({
      containerLinuxConfig: z
        .object({
          additionalConfig: z.string().optional().describe("With it, the result is Ignition 2.3 in place of 3.2."),
          strict: flag.describe("Refuses unknown fields in it."),
        })
        .optional(),
    })
    .optional(),
  verbosity: z.int32().min(0).optional().describe("kubeadm's log level."),
});

export type ConfigSpec = z.infer<typeof configSpec>;
export type User = z.infer<typeof user>;

/** Each Secret that the spec reads, with the field that names it, and whether cloud-init renders its text. */
export const secretsOf = ({ files = [], users = [], format }: ConfigSpec) => [
  ...files.flatMap(({ contentFrom, contentFormat, encoding }, index) =>
    contentFrom
      ? [
          {
            ...contentFrom.secret,
            path: ["files", index, "contentFrom"],
            rendered: !encoding && contentFormat !== "Template" && format !== "ignition",
          },
        ]
      : [],
  ),
  ...users.flatMap(({ passwdFrom }, index) =>
    passwdFrom ? [{ ...passwdFrom.secret, path: ["users", index, "passwdFrom"], rendered: false }] : [],
  ),
];
