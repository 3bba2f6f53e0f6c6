// The boot override: which device the server starts from, how often, and in which mode.

import type { Boot } from "../bmc.ts";
import { type Located, onlyRefusal, type RedfishClient } from "./client.ts";
import { type Manager, Settings, System } from "./resources.ts";
import type { Platform } from "./vendors.ts";

const [TARGET, ENABLED, MODE] = [
  "BootSourceOverrideTarget",
  "BootSourceOverrideEnabled",
  "BootSourceOverrideMode",
] as const;
type Field = typeof TARGET | typeof ENABLED | typeof MODE;

/**
 * Writes each field in the settings resource if that has it, and otherwise in the system. A field that is not in
 * `always` is left out unless it changes, since some firmware refuses the value that it has.
 */
async function write(
  client: RedfishClient,
  system: Located<System>,
  fields: Partial<Record<Field, string>>,
  always: Field[] = [],
): Promise<void> {
  const settingsPath = system["@Redfish.Settings"]?.SettingsObject;
  const { Boot: pending = {} } = settingsPath ? await client.get(Settings, settingsPath) : {};
  const changes = (Object.entries(fields) as [Field, string][]).filter(
    ([name, value]) =>
      always.includes(name) || [system.Boot?.[name], pending[name]].some((had) => (had ?? value) !== value),
  );
  for (const [path, isPending] of [
    [settingsPath, true],
    [system.path, false],
  ] as const) {
    const own = changes.filter(([name]) => name in pending === isPending);
    if (path && own.length > 0) await client.patch(path, { Boot: Object.fromEntries(own) });
  }
}

/** The XML has no whitespace between its elements, because the iDRAC's job would fail on it. */
async function bootIdracFromVirtualCd(client: RedfishClient, idrac: Manager, once: boolean): Promise<void> {
  const { Id = "", Actions, FirmwareVersion = "unknown" } = idrac;
  const [, action] =
    Object.entries(Actions?.Oem ?? {}).find(([name]) => name.endsWith("#OemManager.ImportSystemConfiguration")) ?? [];
  if (!action || !/^[-.\w]+$/.test(Id)) {
    const problem = "offers no ImportSystemConfiguration, and cannot boot an ISO without it";
    throw client.failure(`is an iDRAC with firmware ${FirmwareVersion} that ${problem}`, "InvalidSpec");
  }
  const attributes = Object.entries({ BootOnce: once ? "Enabled" : "Disabled", FirstBootDevice: "VCD-DVD" })
    .map(([name, value]) => `<Attribute Name="ServerBoot.1#${name}">${value}</Attribute>`)
    .join("");
  const ImportBuffer = `<SystemConfiguration><Component FQDD="${Id}">${attributes}</Component></SystemConfiguration>`;
  await client.act(action.target, { ShareParameters: { Target: ["ALL"] }, ImportBuffer });
}

function targetFor(client: RedfishClient, { system, quirks }: Platform, { iso }: Boot): string {
  const allowed = system.Boot?.["BootSourceOverrideTarget@Redfish.AllowableValues"];
  const cds = quirks.prefersUsbCd && allowed ? ["UsbCd", "Cd"] : ["Cd", "UsbCd"];
  const targets = iso ? cds : ["Pxe"];
  const target = targets.find((candidate) => allowed?.includes(candidate) ?? true);
  if (target) return target;
  throw client.failure(`cannot be told to boot from ${targets[0]}`, "InvalidSpec");
}

export async function overrideBoot(client: RedfishClient, platform: Platform, boot: Boot): Promise<void> {
  const { system, quirks } = platform;
  const mode = { [MODE]: boot.uefi ? "UEFI" : "Legacy" };
  if (boot.iso && quirks.idrac) {
    await bootIdracFromVirtualCd(client, quirks.idrac, boot.once);
    return write(client, system, mode);
  }

  const target = targetFor(client, platform, boot);
  const always: Field[] = [TARGET];
  if (quirks.needsEveryField) always.push(ENABLED, MODE);
  if (quirks.targetResets || !system.Boot?.[ENABLED]) always.push(ENABLED);
  const enable = (often: string) => write(client, system, { [TARGET]: target, [ENABLED]: often, ...mode }, always);
  // Some firmware has no Continuous. `repeatBoot` then sets Once before each start.
  const lasts = !boot.once && !(await enable("Continuous").catch(onlyRefusal));
  if (!lasts) await enable("Once");
  if (quirks.targetResets) await write(client, await client.get(System, system.path), mode);
}

export async function endOverride(client: RedfishClient, { system, quirks }: Platform): Promise<void> {
  const { [TARGET]: target = "None", [ENABLED]: enabled, [MODE]: mode = "UEFI" } = system.Boot ?? {};
  const fields = { [TARGET]: target, [ENABLED]: "Disabled", [MODE]: mode };
  if (quirks.needsEveryField && enabled !== "Disabled") await write(client, system, fields, [TARGET, ENABLED, MODE]);
  else await write(client, system, { [ENABLED]: "Disabled" });
}
