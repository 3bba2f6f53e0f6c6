// Virtual media, which newer BMCs keep under the system and older ones under its manager.

import type { Located, RedfishClient } from "./client.ts";
import { Manager, Medium, type System } from "./resources.ts";

export type Slot = Located<Medium>;

const takes = (slot: Slot, ...types: string[]) => slot.MediaTypes?.some((type) => types.includes(type)) ?? false;

export const isOptical = (slot: Slot) => takes(slot, "CD", "DVD");

/** Optical drives first. A floppy is too small to be of use. */
export async function findSlots(client: RedfishClient, system: System, allManagers: string | undefined) {
  const slots = await client.members(Medium, system.VirtualMedia);
  const managers = slots.length > 0 ? [] : (system.Links?.ManagedBy ?? (await onlyManager(client, allManagers)));
  for (const path of managers.slice(0, 4))
    slots.push(...(await client.members(Medium, (await client.get(Manager, path)).VirtualMedia)));
  return [...slots.filter(isOptical), ...slots.filter((slot) => !isOptical(slot) && takes(slot, "USBStick"))];
}

/** Of several, one that does not say that it manages this system may have another server's drives. */
async function onlyManager(client: RedfishClient, collection: string | undefined): Promise<string[]> {
  const paths = await client.paths(collection);
  return paths.length === 1 ? paths : [];
}

export async function eject(client: RedfishClient, slot: Slot): Promise<void> {
  if (!(slot.Inserted ?? slot.Image)) return;
  const target = slot.Actions?.["#VirtualMedia.EjectMedia"]?.target;
  await (target ? client.act(target, {}) : client.patch(slot.path, { Image: null, Inserted: false }));
}

export async function insert(client: RedfishClient, slot: Slot, Image: string): Promise<void> {
  if (slot.Inserted && slot.Image === Image) return;
  await eject(client, slot);
  const target = slot.Actions?.["#VirtualMedia.InsertMedia"]?.target;
  // The action's other parameters have the defaults that we want, and some firmware refuses to be told them.
  await (target ? client.act(target, { Image }) : client.patch(slot.path, { Image, Inserted: true }));
}
