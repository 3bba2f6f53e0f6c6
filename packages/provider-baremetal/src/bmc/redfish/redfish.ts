// Every path but the service root's is discovered, as vendors agree on no other.

import type { Bmc, Boot, Power } from "../bmc.ts";
import { endOverride, overrideBoot } from "./boot.ts";
import { type Located, RedfishClient } from "./client.ts";
import { readInventory } from "./inventory.ts";
import { eject, findSlots, isOccupied, mount } from "./media.ts";
import { ActionInfo, type ServiceRoot, System } from "./resources.ts";
import type { RedfishOptions } from "./transport.ts";
import { readPlatform } from "./vendors.ts";

/** The best first. The button only toggles, so the caller must know that the power is not yet as it wants it. */
const RESET_TYPES = {
  on: ["On", "ForceOn", "PushPowerButton"],
  off: ["ForceOff", "GracefulShutdown", "PushPowerButton"],
  shutdown: ["GracefulShutdown", "ForceOff", "PushPowerButton"],
};

export class Redfish implements Bmc {
  readonly #client: RedfishClient;
  readonly #system: Located<System>;
  readonly #root: ServiceRoot;

  private constructor(client: RedfishClient, system: Located<System>, root: ServiceRoot) {
    this.#client = client;
    this.#system = system;
    this.#root = root;
  }

  static async open(options: RedfishOptions): Promise<Redfish> {
    const client = new RedfishClient(options);
    try {
      const root = await client.logIn();
      const { systemPath } = options.address;
      const [path, ...others] = systemPath ? [systemPath] : await client.paths(root.Systems);
      if (!path) throw client.failure("lists no system");
      if (others.length > 0)
        throw client.failure(`has ${others.length + 1} systems: end the address with one, as ${path}`, "InvalidSpec");
      return new Redfish(client, await client.get(System, path), root);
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

  async prepareBoot(boot: Boot): Promise<boolean> {
    const platform = await this.#platform();
    const hasData = await mount(this.#client, platform, boot);
    await overrideBoot(this.#client, platform, boot);
    return hasData;
  }

  async repeatBoot(boot: Boot): Promise<void> {
    if (this.#system.Boot?.BootSourceOverrideEnabled !== "Continuous")
      await overrideBoot(this.#client, await this.#platform(), boot);
  }

  async ejectData(iso: string): Promise<void> {
    const slots = await findSlots(this.#client, await this.#platform());
    // Where the BMC does not show the URL as it was given, the ISO is in the first drive that took an image.
    const kept = slots.find(({ Image }) => Image === iso) ?? slots.find(isOccupied);
    for (const slot of slots) if (slot !== kept) await eject(this.#client, slot);
  }

  async vacate(): Promise<void> {
    const platform = await this.#platform();
    for (const slot of await findSlots(this.#client, platform)) await eject(this.#client, slot);
    await endOverride(this.#client, platform);
  }

  inventory() {
    return readInventory(this.#client, this.#system);
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  #platform() {
    return readPlatform(this.#client, this.#root, this.#system);
  }
}
