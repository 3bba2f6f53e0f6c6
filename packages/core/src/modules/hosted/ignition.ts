// The Ignition config that a NodePool's machines boot with. Pure.

import * as z from "zod";
import { decodeText } from "../../api/text.ts";
import { WaitingError } from "../../reconciler/waiting.ts";
import type { CloudFacts } from "../../sdk/platform.ts";

const named = z.array(z.looseObject({ name: z.string() })).optional();

const config = z.looseObject({
  ignition: z.looseObject({ version: z.string().regex(/^3\./) }),
  storage: z.looseObject({ files: z.array(z.looseObject({ path: z.string() })).optional() }).optional(),
  passwd: z
    .looseObject({
      users: z.array(z.looseObject({ name: z.string(), sshAuthorizedKeys: z.array(z.string()).optional() })).optional(),
    })
    .optional(),
  systemd: z.looseObject({ units: z.array(z.looseObject({ name: z.string(), dropins: named })).optional() }).optional(),
});

export type IgnitionConfig = z.infer<typeof config>;

/** No message quotes the text, which may hold keys. */
export function parseIgnition(bytes: Buffer, secret: string): IgnitionConfig {
  try {
    return config.parse(JSON.parse(decodeText(bytes)));
  } catch (error) {
    const field = error instanceof z.ZodError && error.issues[0]?.path.join(".");
    const cause = field ? `${field} is missing or malformed` : "it is not a JSON object";
    throw new WaitingError(
      `The key "value" of the Secret ${secret} must be JSON with an ignition.version of 3: ${cause}`,
    );
  }
}

const inline = (content: Buffer | string) => `data:;base64,${Buffer.from(content).toString("base64")}`;

interface IgnitionEndpoint {
  url: string;
  authority?: Buffer;
  token?: Buffer;
  /** As `namespace/name`. */
  pool: string;
}

/** A config that fetches the real one from the endpoint, with the headers that HyperShift's Ignition server expects. */
export function ignitionStub({ url, authority, token, pool }: IgnitionEndpoint): IgnitionConfig {
  const bearer = token && Buffer.from(token.toString().trim()).toString("base64");
  const httpHeaders = [
    ...(bearer ? [{ name: "Authorization", value: `Bearer ${bearer}` }] : []),
    { name: "NodePool", value: pool },
  ];
  return {
    ignition: {
      version: "3.2.0",
      config: { merge: [{ source: url, httpHeaders }] },
      security: authority && { tls: { certificateAuthorities: [{ source: inline(authority) }] } },
    },
  };
}

interface Additions {
  sshKeys?: Buffer;
  pullSecret?: Buffer;
  cloud?: CloudFacts;
  version: string | undefined;
}

/** The entry with this name, changed or added. */
function amended<T extends { name: string }>(entries: T[] = [], name: string, change: (entry: Partial<T>) => object) {
  const present = entries.find((entry) => entry.name === name);
  return [...entries.filter((entry) => entry !== present), { name, ...present, ...change(present ?? {}) } as T];
}

function withFile(base: IgnitionConfig, path: string, content: Buffer | string, mode: number): IgnitionConfig {
  const { files = [] } = base.storage ?? {};
  if (files.some((file) => file.path === path)) return base;
  const file = { path, mode, overwrite: true, contents: { source: inline(content) } };
  return { ...base, storage: { ...base.storage, files: [...files, file] } };
}

function withSshKeys(base: IgnitionConfig, file: Buffer): IgnitionConfig {
  const lines = decodeText(file)
    .split(/\r\n?|\n/)
    .map((line) => line.trim());
  const keys = lines.filter((line) => line !== "" && !line.startsWith("#"));
  const users = amended(base.passwd?.users, "core", ({ sshAuthorizedKeys: own = [] }) => ({
    sshAuthorizedKeys: [...new Set([...own, ...keys])],
  }));
  return { ...base, passwd: { ...base.passwd, users } };
}

function withKubeletFlags(base: IgnitionConfig, flags: Record<string, string>): IgnitionConfig {
  const words = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  const contents = `[Service]\nEnvironment="KUBELET_EXTRA_ARGS=${words.join(" ")}"\n`;
  const units = amended(base.systemd?.units, "kubelet.service", ({ dropins }) => ({
    dropins: amended(dropins, "20-cloud-provider.conf", (own) => ({ contents, ...own })),
  }));
  return { ...base, systemd: { ...base.systemd, units } };
}

/** Adds keys, pull secret and cloud config. A file or drop-in that the config already defines is kept. */
export function completeIgnition(base: IgnitionConfig, { sshKeys, pullSecret, cloud, version }: Additions): Buffer {
  let result = base;
  if (sshKeys) result = withSshKeys(result, sshKeys);
  if (pullSecret) result = withFile(result, "/var/lib/kubelet/config.json", decodeText(pullSecret), 0o600);
  if (cloud?.file) result = withFile(result, cloud.file.path, cloud.file.content, 0o644);
  if (cloud) result = withKubeletFlags(result, cloud.flags(version).kubelet);
  return Buffer.from(JSON.stringify(result));
}
