// Creates volumes directly, because those that Nova creates have no ownership tag and outlive a failed build.

import { digest, ProviderError } from "@ironherd/core/provider";
import type { Cloud } from "../client/cloud.ts";
import { type Shape, titleOf, Volumes } from "../client/resources.ts";
import { OWNERSHIP_KEY, oldestFirst } from "../ownership.ts";
import type { Launch } from "./launch.ts";

type Volume = Shape<typeof Volumes>;

const PLAN = `${OWNERSHIP_KEY}-plan`;

export const volumesOf = async (cloud: Cloud, identity: string) =>
  (await cloud.list(Volumes, { metadata: JSON.stringify({ [OWNERSHIP_KEY]: identity }) }))
    .filter(({ metadata }) => metadata?.[OWNERSHIP_KEY] === identity)
    .toSorted(oldestFirst);

const isFree = ({ status }: Volume) => status === "available" || status === "error";
const waitFor = (volume: Volume | undefined) => volume && `${titleOf(Volumes, volume)}, which is ${volume.status}`;

/** Nova's `block_device_mapping_v2`, once every volume is available. */
export async function prepareDisks(cloud: Cloud, identity: string, { server, disks, usesVolumes }: Launch) {
  const found = usesVolumes ? await volumesOf(cloud, identity) : [];
  const used: Volume[] = [];
  const mapping: object[] = [];
  for (const disk of disks) {
    const { name, size } = disk;
    const common = {
      delete_on_termination: true,
      ...(name === "root" ? { boot_index: 0 } : { boot_index: -1, tag: name }),
    };
    if (!disk.volume) {
      mapping.push({ ...common, source_type: "blank", destination_type: "local", volume_size: size });
      continue;
    }
    const metadata = { [OWNERSHIP_KEY]: identity, [PLAN]: digest(disk, 16) };
    const volume =
      found.find((one) => one.metadata?.[PLAN] === metadata[PLAN] && one.status !== "deleting") ??
      (await cloud.create(Volumes, { ...disk.volume, name: `${server.name}-${name}`, size, metadata }));
    if (volume.status === "error") {
      await cloud.remove(Volumes, volume.id);
      throw new ProviderError(
        "NoCapacity",
        `Cinder could not make the volume ${volume.name}; check its size, type and zone`,
      );
    }
    used.push(volume);
    mapping.push({ ...common, source_type: "volume", destination_type: "volume", uuid: volume.id });
  }
  for (const volume of found) if (!used.includes(volume) && isFree(volume)) await cloud.remove(Volumes, volume.id);

  const image = {
    source_type: "image",
    destination_type: "local",
    uuid: server.imageRef,
    boot_index: 0,
    delete_on_termination: true,
  };
  if (mapping.length > 0 && server.imageRef) mapping.unshift(image);
  return { mapping, waitingFor: waitFor(used.find(({ status }) => status !== "available")) };
}

/** Resolves with what is left. */
export async function removeVolumes(cloud: Cloud, identity: string): Promise<string | undefined> {
  const volumes = await volumesOf(cloud, identity);
  for (const volume of volumes.filter(isFree)) await cloud.remove(Volumes, volume.id);
  return waitFor(volumes[0]);
}
