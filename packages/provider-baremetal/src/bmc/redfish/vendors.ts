// Recognises the firmware that needs a request of its own. The facts come from sushy's and Ironic's workarounds.

import type { Located, RedfishClient } from "./client.ts";
import { Manager, type ServiceRoot, type System } from "./resources.ts";

export interface Platform {
  system: Located<System>;
  managers: Manager[];
  quirks: Quirks;
}

export interface Quirks {
  /** It lists both targets, and only UsbCd leads to virtual media. */
  prefersUsbCd: boolean;
  /** A new boot target counts only if it is enabled in the same request, and it resets the boot mode. */
  targetResets: boolean;
  /** It refuses an override that lacks a field, even an unchanged one. Others refuse one that has it. */
  needsEveryField: boolean;
  /** The iDRAC whose configuration must be imported, since it takes Cd for the physical drive. */
  idrac?: Manager;
  /** The only drive that it boots from. */
  bootSlot?: string;
}

const MOST_MANAGERS = 4;

function quirksOf({ Vendor }: ServiceRoot, { Manufacturer, Model }: System, managers: Manager[]): Quirks {
  const isBy = (maker: RegExp) => maker.test(`${Vendor} ${Manufacturer}`);
  const isSupermicro = isBy(/supermicro/i);
  const bmc = managers.find(({ ManagerType }) => ManagerType === "BMC") ?? managers[0];
  const idrac = isBy(/\bdell\b/i) ? bmc : undefined;
  // The model begins with the server's generation, and the 17th has iDRAC 10.
  const isIdrac10 = Number.parseInt(idrac?.Model ?? "", 10) >= 17;
  return {
    prefersUsbCd: isSupermicro && Model?.toUpperCase() !== "ARS-111GL-NHR",
    targetResets: isSupermicro,
    needsEveryField: isBy(/\bami\b|american megatrends|asrock ?rack|redfish_compatible/i),
    idrac: /^[67]\./.test(idrac?.FirmwareVersion ?? "") ? undefined : idrac,
    bootSlot: isIdrac10 ? "1" : undefined,
  };
}

/** Of several, one that does not say that it manages this system may have another server's drives. */
async function onlyManager(client: RedfishClient, collection: string | undefined): Promise<string[]> {
  const paths = await client.paths(collection);
  return paths.length === 1 ? paths : [];
}

export async function readPlatform(
  client: RedfishClient,
  root: ServiceRoot,
  system: Located<System>,
): Promise<Platform> {
  const paths = system.Links?.ManagedBy ?? (await onlyManager(client, root.Managers));
  const managers: Manager[] = [];
  for (const path of paths.slice(0, MOST_MANAGERS)) managers.push(await client.get(Manager, path));
  return { system, managers, quirks: quirksOf(root, system, managers) };
}
