// Every path but the service root's is discovered, as vendors agree on no other.

import type { Bmc, Boot, Power } from "../bmc.ts";
import { type Located, RedfishClient, type RedfishOptions } from "./client.ts";
import { readInventory } from "./inventory.ts";
import { eject, findSlots, insert, isOptical } from "./media.ts";
import { ActionInfo, System } from "./resources.ts";

/** The best first. The button only toggles, so the caller must know that the power is not yet as it wants it. */
const RESET_TYPES = {
  on: ["On", "ForceOn", "PushPowerButton"],
  off: ["ForceOff", "GracefulShutdown", "PushPowerButton"],
  shutdown: ["GracefulShutdown", "ForceOff", "PushPowerButton"],
};

export class Redfish implements Bmc {
  readonly #client: RedfishClient;
  readonly #system: Located<System>;
  readonly #managers: string | undefined;

  private constructor(client: RedfishClient, system: Located<System>, managers: string | undefined) {
    this.#client = client;
    this.#system = system;
    this.#managers = managers;
  }

  static async open(options: RedfishOptions): Promise<Redfish> {
    const client = new RedfishClient(options);
    try {
      const { Systems, Managers } = await client.logIn();
      const { systemPath } = options.address;
      const [path, ...others] = systemPath ? [systemPath] : await client.paths(Systems);
      if (!path) throw client.failure("lists no system");
      if (others.length > 0)
        throw client.failure(`has ${others.length + 1} systems: end the address with one, as ${path}`, "InvalidSpec");
      return new Redfish(client, await client.get(System, path), Managers);
    } catch (error) {
      await client.close();
      throw error;
    }
  }

  async power(): Promise<Power> {
    const { PowerState, path } = this.#system;
    if (!PowerState) throw this.#client.failure(`shows no power state at ${path}`);
    if (PowerState.startsWith("Powering")) return "changing";
    return PowerState === "Off" ? "off" : "on";
  }

  async setPower(to: keyof typeof RESET_TYPES): Promise<void> {
    const action = this.#system.Actions?.["#ComputerSystem.Reset"];
    if (!action) throw this.#client.failure("offers no reset action", "InvalidSpec");
    const { target, "@Redfish.ActionInfo": info, "ResetType@Redfish.AllowableValues": listed } = action;
    const { Parameters } = !listed && info ? await this.#client.get(ActionInfo, info) : {};
    const allowed = listed ?? Parameters?.find(({ Name }) => Name === "ResetType")?.AllowableValues;
    const ResetType = RESET_TYPES[to].find((type) => allowed?.includes(type) ?? true);
    if (!ResetType) throw this.#client.failure(`allows none of ${RESET_TYPES[to].join(", ")}`, "InvalidSpec");
    await this.#client.act(target, { ResetType });
  }

  async prepareBoot({ iso, once, uefi, configDrive }: Boot): Promise<boolean> {
    const slots = iso || configDrive ? await this.#slots() : [];
    if (iso) {
      const drive = slots.shift();
      if (!drive || !isOptical(drive)) throw this.#client.failure("has no virtual CD drive for the ISO", "InvalidSpec");
      await insert(this.#client, drive, iso);
    }
    const [second] = slots;
    // Firmware tells the kinds of image apart by their names.
    if (second && configDrive)
      await insert(this.#client, second, `${configDrive}.${isOptical(second) ? "iso" : "img"}`);
    await this.#override(iso ? ["Cd", "UsbCd"] : ["Pxe"], once, uefi ? "UEFI" : "Legacy");
    return Boolean(second && configDrive);
  }

  async eject(what: "all" | "data"): Promise<void> {
    for (const slot of (await this.#slots()).slice(what === "all" ? 0 : 1)) await eject(this.#client, slot);
    const { path, Boot: { BootSourceOverrideEnabled = "Disabled" } = {} } = this.#system;
    if (what === "all" && BootSourceOverrideEnabled !== "Disabled")
      await this.#client.patch(path, { Boot: { BootSourceOverrideEnabled: "Disabled" } });
  }

  inventory() {
    return readInventory(this.#client, this.#system);
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  #slots() {
    return findSlots(this.#client, this.#system, this.#managers);
  }

  async #override(targets: string[], once: boolean, mode: string): Promise<void> {
    const { path, Boot: present } = this.#system;
    const allowed = present?.["BootSourceOverrideTarget@Redfish.AllowableValues"];
    const target = targets.find((candidate) => allowed?.includes(candidate) ?? true);
    if (!target) throw this.#client.failure(`cannot be told to boot from ${targets[0]}`, "InvalidSpec");
    await this.#client.patch(path, {
      Boot: {
        BootSourceOverrideTarget: target,
        BootSourceOverrideEnabled: once ? "Once" : "Continuous",
        // Some firmware refuses the field, even with the value that it has.
        BootSourceOverrideMode: (present?.BootSourceOverrideMode ?? mode) === mode ? undefined : mode,
      },
    });
  }
}
