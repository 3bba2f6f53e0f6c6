// Resolves a server's launch inputs before anything is created.

import { gzipSync } from "node:zlib";
import { type BootstrapData, ProviderError } from "@ironherd/core/provider";
import type { ClusterView } from "../api/cluster.ts";
import type { OpenStackMachineSpec, PortSpec } from "../api/machine.ts";
import type { IdentityRef, NeutronRef } from "../api/references.ts";
import type { Cloud } from "../client/cloud.ts";
import { Groups, Networks, ServerGroups, Subnets } from "../client/resources.ts";
import { userNetwork, flavorOf, imageOf, inNeutron, lookUp } from "../lookup.ts";

export interface PortPlan {
  /** As Neutron takes it. */
  request: {
    name: string;
    network_id: string;
    fixed_ips?: { subnet_id?: string; ip_address?: string }[];
    security_groups?: string[];
  };
  description?: string;
  tags: string[];
  trunk?: boolean;
}

export interface DiskPlan {
  /** "root" boots. */
  name: string;
  size: number;
  /** As Cinder takes it. Absent for a disk on the host. */
  volume?: { volume_type?: string; availability_zone?: string; imageRef?: string };
}

/** Stored in users' clusters: fields may be added, and none may change its meaning. */
export interface Launch {
  /** For when the OpenStackCluster is gone. */
  identityRef?: IdentityRef;
  /** A `managed-by` OpenStackCluster does not wait for its machines, so they hold its Secret themselves. */
  holdsCredentials?: boolean;
  /** As Nova takes it. */
  server: { name: string; tags: string[]; metadata: Record<string, string>; [field: string]: unknown };
  hints: Record<string, unknown>;
  ports: PortPlan[];
  disks: DiskPlan[];
  /** This or an earlier attempt may have made volumes. Otherwise deletion does not depend on Cinder. */
  usesVolumes: boolean;
  /** This or an earlier attempt may have claimed a floating IP. */
  claimsAddress?: boolean;
}

export interface Placement {
  name: string;
  zone: string | undefined;
  cluster: ClusterView;
  managedGroup: string | undefined;
}

/** What fits Nova's 65,535 characters of base64. */
const MAX_USER_DATA = 49_149;

export function userDataOf({ value, format }: BootstrapData): string {
  const bytes = value.length > MAX_USER_DATA && format === "cloud-config" ? gzipSync(value) : value;
  if (bytes.length <= MAX_USER_DATA) return bytes.toString("base64");
  throw new ProviderError(
    "InvalidSpec",
    `The bootstrap data has ${bytes.length} bytes, and Nova takes at most ${MAX_USER_DATA}`,
  );
}

async function addressing(cloud: Cloud, port: PortSpec, { spec, status }: ClusterView) {
  const own = port.network && (await inNeutron(cloud, Networks, port.network));
  const home = own?.id ?? status.network?.id ?? (await userNetwork(cloud, spec))?.network.id;
  const usual = own ? [] : spec.primarySubnet ? [spec.primarySubnet] : (spec.subnets ?? []);
  const desired: NonNullable<PortSpec["fixedIPs"]> = port.fixedIPs?.length
    ? port.fixedIPs
    : usual.map((subnet) => ({ subnet }));
  const subnets = await Promise.all(
    desired.map(async ({ subnet }) => subnet && inNeutron(cloud, Subnets, subnet, { network_id: home })),
  );
  const id = own?.id ?? subnets.find(Boolean)?.network_id ?? home;
  if (!id)
    throw new ProviderError("InvalidSpec", "No network: name one in the OpenStackCluster, or in the machine's ports");
  const fixed = desired.map(({ ipAddress }, index) => ({ subnet_id: subnets[index]?.id, ip_address: ipAddress }));
  return { network: own ?? (await lookUp(cloud, Networks, { id })), fixed_ips: fixed.length > 0 ? fixed : undefined };
}

async function planPort(cloud: Cloud, spec: OpenStackMachineSpec, port: PortSpec, name: string, placement: Placement) {
  const { network, fixed_ips } = await addressing(cloud, port, placement.cluster);
  const idsOf = (refs: NeutronRef[] = []) =>
    Promise.all(refs.map(async (ref) => (await inNeutron(cloud, Groups, ref)).id));
  const first = port.securityGroups?.length ? await idsOf(port.securityGroups) : [placement.managedGroup ?? []].flat();
  const groups = [...new Set([...first, ...(await idsOf(spec.securityGroups))])];
  const secured = port.enablePortSecurity ?? network.port_security_enabled ?? true;
  const { ovsHWOffload, trustedVF } = port.profile ?? {};
  return {
    ...Object.fromEntries((port.valueSpecs ?? []).map(({ key, value }) => [key, value])),
    name,
    network_id: network.id,
    fixed_ips,
    security_groups: secured && groups.length > 0 ? groups : undefined,
    port_security_enabled: port.enablePortSecurity,
    admin_state_up: port.adminStateUp,
    mac_address: port.macAddress,
    propagate_uplink_status: port.propagateUplinkStatus,
    allowed_address_pairs: port.allowedAddressPairs?.map((pair) => ({
      ip_address: pair.ipAddress,
      mac_address: pair.macAddress,
    })),
    "binding:host_id": port.hostID,
    "binding:vnic_type": port.vnicType,
    "binding:profile":
      ovsHWOffload || trustedVF
        ? { capabilities: ovsHWOffload ? ["switchdev"] : undefined, trusted: trustedVF || undefined }
        : undefined,
  };
}

function planDisks(
  { rootVolume, additionalBlockDevices = [] }: OpenStackMachineSpec,
  image: string,
  zone?: string,
): DiskPlan[] {
  const volumeOf = ({ type, availabilityZone: where }: Partial<OpenStackMachineSpec["rootVolume"]> = {}) => ({
    volume_type: type,
    availability_zone: where?.from === "Machine" ? zone : where?.name,
  });
  return [
    ...(rootVolume
      ? [{ name: "root", size: rootVolume.sizeGiB, volume: { ...volumeOf(rootVolume), imageRef: image } }]
      : []),
    ...additionalBlockDevices.map(({ name, sizeGiB, storage }) => ({
      name,
      size: sizeGiB,
      volume: storage.type === "Volume" ? volumeOf(storage.volume) : undefined,
    })),
  ];
}

export async function resolveLaunch(cloud: Cloud, spec: OpenStackMachineSpec, placement: Placement): Promise<Launch> {
  const { name, zone, cluster } = placement;
  const [flavor, image, group] = await Promise.all([
    flavorOf(cloud, spec.flavor),
    imageOf(cloud, spec.image),
    spec.serverGroup && lookUp(cloud, ServerGroups, spec.serverGroup),
  ]);
  const tags = [...new Set([...(spec.tags ?? []), ...(cluster.spec.tags ?? [])])];
  const desired: PortSpec[] = spec.ports?.length ? spec.ports : [{}];
  const ports = desired.map(async (port, index) => ({
    request: await planPort(cloud, spec, port, `${name}-${port.nameSuffix ?? index}`, placement),
    description: port.description,
    tags: [...tags, ...(port.tags ?? [])],
    trunk: port.trunk ?? spec.trunk,
  }));
  const hints = (spec.schedulerHintAdditionalProperties ?? []).map(({ name: key, value }): [string, unknown] => [
    key,
    value.bool ?? value.number ?? value.string,
  ]);
  const disks = planDisks(spec, image.id, zone);
  return {
    server: {
      name,
      tags,
      flavorRef: flavor.id,
      imageRef: spec.rootVolume ? "" : image.id,
      availability_zone: zone,
      key_name: spec.sshKeyName || undefined,
      config_drive: spec.configDrive,
      metadata: Object.fromEntries((spec.serverMetadata ?? []).map(({ key, value }) => [key, value])),
    },
    hints: { ...Object.fromEntries(hints), group: group?.id },
    ports: await Promise.all(ports),
    disks,
    usesVolumes: disks.some(({ volume }) => volume),
  };
}
