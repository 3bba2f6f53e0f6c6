// Virtual media, which newer BMCs keep under the system and older ones under its manager.

import type { Boot } from "../bmc.ts";
import { type Located, onlyRefusal, type RedfishClient, type Refusal } from "./client.ts";
import { Medium } from "./resources.ts";
import type { Platform } from "./vendors.ts";

export type Slot = Located<Medium>;

const takes = (slot: Slot, ...types: string[]) => slot.MediaTypes?.some((type) => types.includes(type)) ?? false;

const isOptical = (slot: Slot) => takes(slot, "CD", "DVD");

const isBootable = (slot: Slot, { quirks }: Platform) => isOptical(slot) && slot.Id === (quirks.bootSlot ?? slot.Id);

export const isOccupied = (slot: Slot) => Boolean(slot.Inserted ?? slot.Image);

/** Those to boot from come first, and then other optical drives. A floppy is too small to be of use. */
export async function findSlots(client: RedfishClient, platform: Platform): Promise<Slot[]> {
  const { system, managers } = platform;
  const slots = await client.members(Medium, system.VirtualMedia);
  for (const { VirtualMedia } of slots.length > 0 ? [] : managers)
    slots.push(...(await client.members(Medium, VirtualMedia)));
  const rank = (slot: Slot) => Number(!isBootable(slot, platform)) + Number(!isOptical(slot));
  return slots.filter((slot) => isOptical(slot) || takes(slot, "USBStick")).toSorted((a, b) => rank(a) - rank(b));
}

/** A refusal is no failure if the drive is empty by now: an iDRAC shows an image for a while after its eject. */
export async function eject(client: RedfishClient, slot: Slot): Promise<void> {
  if (!isOccupied(slot)) return;
  const target = slot.Actions?.["#VirtualMedia.EjectMedia"]?.target;
  const sent = target ? client.act(target, {}) : client.patch(slot.path, { Image: null, Inserted: false });
  const refusal = await sent.catch(onlyRefusal);
  if (refusal && isOccupied(await client.get(Medium, slot.path))) throw refusal;
}

/** Each is sent only when an error asks for it, since other firmware refuses what it has a default for. */
const furtherParameters = (image: string): [askedBy: RegExp, object][] => [
  [/TransferProtocolType/, { TransferProtocolType: new URL(image).protocol.slice(0, -1).toUpperCase() }],
  [/TransferMethod/, { TransferMethod: "Stream" }],
  [/UserName|Password/, { UserName: "none", Password: "none" }],
];

/** Resolves with the BMC's refusal, if there is one. A server error is repeated, as an eject may not have ended yet. */
async function insert(client: RedfishClient, slot: Slot, Image: string): Promise<Refusal | void> {
  const options = { repeatable: true };
  const target = slot.Actions?.["#VirtualMedia.InsertMedia"]?.target;
  if (!target)
    return client.patch(slot.path, { Image, Inserted: true, WriteProtected: true }, options).catch(onlyRefusal);
  const body = { Image };
  for (let unsent = furtherParameters(Image); ;) {
    const refusal = await client.act(target, body, options).catch(onlyRefusal);
    const asked = unsent.find(([askedBy]) => refusal?.mentions(askedBy));
    if (!asked) return refusal;
    Object.assign(body, asked[1]);
    unsent = unsent.filter((other) => other !== asked);
  }
}

/** Passes over drives that are for the BMC's own console. Resolves with undefined if there is no other. */
async function insertInFirst(client: RedfishClient, slots: Slot[], imageFor: (slot: Slot) => string) {
  let badRequest: Refusal | undefined;
  for (const slot of slots) {
    const refusal = await insert(client, slot, imageFor(slot));
    if (!refusal) return slot;
    // The server would boot an image that has stayed in an earlier drive.
    if (![400, 405].includes(refusal.status) || isOccupied(await client.get(Medium, slot.path))) throw refusal;
    if (refusal.status === 400) badRequest = refusal;
  }
  // With 400 the fault may be the image's, which must not pass for a missing drive.
  if (badRequest) throw badRequest;
  return undefined;
}

/** Resolves with whether the config drive was mounted. */
export async function mount(client: RedfishClient, platform: Platform, { iso, configDrive }: Boot): Promise<boolean> {
  if (!iso && !configDrive) return false;
  let slots = await findSlots(client, platform);
  // What a drive shows may be stale, so even the right image is inserted anew. A failed eject fails that insert.
  for (const slot of slots) await eject(client, slot).catch(onlyRefusal);
  if (iso) {
    const bootable = slots.filter((slot) => isBootable(slot, platform));
    const used = await insertInFirst(client, bootable, () => iso);
    if (!used) throw client.failure("has no virtual CD drive for the ISO", "InvalidSpec");
    slots = slots.slice(slots.indexOf(used) + 1);
  }
  // Firmware tells the kinds of image apart by their names.
  const nameFor = (slot: Slot) => `${configDrive}.${isOptical(slot) ? "iso" : "img"}`;
  return Boolean(configDrive && (await insertInFirst(client, slots, nameFor)));
}
