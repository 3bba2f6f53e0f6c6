// The files under a host's URL, made from the Secrets that its spec names.

import { decodeText, type Client, parseYamlDocument, Secret, secretBytes } from "@ironherd/core/provider";
import type { BareMetalHost } from "../api/host.ts";
import { claimOn } from "../hosts/facts.ts";
import { isoImage } from "./iso9660.ts";

type Field = "userData" | "metaData" | "networkData";

/** What Metal3's operator gives every host, and its cluster templates rely on. */
export const standardMetaData = ({ metadata: { namespace = "", name, uid } }: BareMetalHost) => ({
  uuid: uid,
  name,
  "local-hostname": name,
  local_hostname: name,
  "metal3-name": name,
  "metal3-namespace": namespace,
});

/** From the host's own namespace, whatever the reference says. */
async function read(objects: Client, { metadata: { namespace }, spec }: BareMetalHost, field: Field) {
  const name = spec[field]?.name;
  if (!name) return undefined;
  const secret = await objects.fetch(Secret, { namespace, name });
  const bytes = secretBytes(secret, field) ?? secretBytes(secret, "value");
  if (!bytes) throw new Error(`The Secret ${name} does not exist, or has neither the key "${field}" nor "value"`);
  return bytes;
}

async function readMapping(objects: Client, host: BareMetalHost, field: Field): Promise<object | undefined> {
  const bytes = await read(objects, host, field);
  if (!bytes) return undefined;
  try {
    const value = parseYamlDocument(decodeText(bytes), "1.2") ?? {};
    if (typeof value === "object" && !Array.isArray(value)) return value;
  } catch {
    // Refused below.
  }
  throw new Error(`The Secret ${host.spec[field]?.name} must hold a YAML or JSON mapping`);
}

/**
 * The data is taken away when the Node joins. This makes cloud-init keep what it has read, where it would otherwise take
 * the next boot for a new instance, with DHCP and new SSH host keys. User data can override it.
 */
const VENDOR_DATA = "#cloud-config\nmanual_cache_clean: true\n";

const json = (value: object) => Buffer.from(JSON.stringify(value));

/** By name. A host whose Secrets are incomplete has none, since cloud-init would not come back for the rest. */
export async function filesOf(objects: Client, host: BareMetalHost): Promise<Map<string, () => Buffer>> {
  const claim = claimOn(host);
  const [userData = Buffer.alloc(0), declared, network] = await Promise.all([
    read(objects, host, "userData"),
    readMapping(objects, host, "metaData"),
    readMapping(objects, host, "networkData"),
  ]);
  const known = { ...standardMetaData(host), ...(claim && { uuid: claim.uuid }), ...declared };
  const metaData = json({ "instance-id": claim?.identity ?? known.uuid, hostname: known["local-hostname"], ...known });

  const onDrive = new Map([
    ["meta_data.json", metaData],
    ["user_data", userData],
    ["vendor_data.json", json({ "cloud-init": VENDOR_DATA })],
    ...(network ? [["network_data.json", json(network)] as const] : []),
  ]);
  const drive = () => isoImage("config-2", ["openstack", "latest"], onDrive);
  return new Map([
    ["meta-data", () => metaData],
    ["user-data", () => userData],
    ["vendor-data", () => Buffer.from(VENDOR_DATA)],
    ...(network ? [["network_data.json", () => json(network)] as const] : []),
    ["config-drive.iso", drive],
    ["config-drive.img", drive],
  ]);
}
