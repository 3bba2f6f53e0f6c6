// The machine behind a simulated BMC.

import type { BootFields, Busy, DriveModel, Firmware } from "./firmware.ts";

export interface Drive extends DriveModel {
  id: string;
  image?: string;
  /** What it held last, until the drive has been looked at. */
  ejected?: string;
}

/** What the firmware did when the power came on. */
export interface Boot {
  /** "Cd" for virtual media, and "Hdd" where nothing overrode the boot order or the drive was empty. */
  from: string;
  mode: string;
  /** What each drive held. */
  images: (string | undefined)[];
}

export class Refusal extends Error {
  readonly status: number;
  /** Redfish's MessageId. */
  readonly id: string;
  readonly relatedProperties: string[];

  constructor(status: number, message: string, id = "Base.1.8.GeneralError", relatedProperties: string[] = []) {
    super(message);
    this.relatedProperties = relatedProperties;
    this.id = id;
    this.status = status;
  }
}

/** How many changes a busy BMC refuses. */
const BUSY_FOR = 2;

export class Server {
  readonly firmware: Firmware;
  readonly id: string;
  readonly index: number;
  readonly drives: Drive[];
  readonly boots: Boot[] = [];
  power: "On" | "Off" = "Off";
  override = {
    BootSourceOverrideEnabled: "Disabled",
    BootSourceOverrideTarget: "None",
    BootSourceOverrideMode: "Legacy",
  };
  /** Written in the settings resource, for the next start. */
  pending: BootFields = {};
  /** Its operating system hangs, and ignores a request to shut down. */
  hung = false;
  cpus = 32;
  memoryGiB = 128;
  onBoot: ((boot: Boot) => void) | undefined;
  #busy: Busy[] = [];

  constructor(id: string, index: number, drives: DriveModel[], firmware: Firmware) {
    this.id = id;
    this.index = index;
    this.firmware = firmware;
    this.drives = drives.map((drive, slot) => ({ id: `${drive.types[0]}${slot + 1}`, ...drive }));
  }

  get mac(): string {
    return `52:54:00:AB:00:${this.index.toString(16).toUpperCase().padStart(2, "0")}`;
  }

  reset(type: string): void {
    const isOn = this.power === "On";
    const effect = type === "PushPowerButton" ? (isOn ? "GracefulShutdown" : "On") : type;
    if (effect.endsWith("On") === isOn && !effect.endsWith("Restart"))
      throw new Refusal(409, `The server is already powered ${this.power}.`);
    if (effect.startsWith("Graceful") && this.hung) return;
    if (effect.endsWith("On") || effect.endsWith("Restart")) this.#boot();
    else {
      this.power = "Off";
      this.#becomeBusy(this.firmware.busyAfterPowerOff);
    }
  }

  setOverride(asked: BootFields): void {
    if (!this.#busy[0]?.onlyForInserts) this.#assertReady();
    const { refuses, targetResets, pending = [] } = this.firmware;
    const why = refuses?.(asked, this.override);
    if (why) throw new Refusal(400, why);
    for (const name of pending) if (name in asked) throw new Refusal(400, `The property ${name} is read-only.`);
    if (targetResets && "BootSourceOverrideTarget" in asked)
      Object.assign(this.override, { BootSourceOverrideEnabled: "Disabled" }, asked, {
        BootSourceOverrideMode: "Legacy",
      });
    else Object.assign(this.override, asked);
  }

  insert(drive: Drive, image: unknown): void {
    this.#assertReady();
    if (drive.image) throw new Refusal(409, "The drive already holds an image.");
    if (typeof image !== "string" || !URL.canParse(image)) throw new Refusal(400, "Image must be a URI.");
    drive.image = image;
  }

  eject(drive: Drive): void {
    if (!drive.image) throw new Refusal(409, "The drive is empty.");
    [drive.ejected, drive.image] = [drive.image, undefined];
    this.#becomeBusy(this.firmware.busyAfterEject);
  }

  #becomeBusy(busy: Busy | undefined): void {
    if (busy) this.#busy = Array.from({ length: BUSY_FOR }, () => busy);
  }

  #assertReady(): void {
    const busy = this.#busy.pop();
    if (busy) throw new Refusal(busy.status, "The request cannot be carried out now.", busy.id);
  }

  #deviceFor(target: string): string {
    if (!["Cd", "UsbCd", "VCD-DVD"].includes(target)) return target;
    const loaded = this.drives.some(({ image, types, unbootable }) => image && !unbootable && types[0] !== "USBStick");
    return loaded && target === (this.firmware.virtualCd ?? "Cd") ? "Cd" : "Hdd";
  }

  #boot(): void {
    Object.assign(this.override, this.pending);
    this.pending = {};
    const { BootSourceOverrideEnabled: enabled, BootSourceOverrideTarget: target } = this.override;
    const from = enabled === "Disabled" ? "Hdd" : this.#deviceFor(target);
    const boot = { from, mode: this.override.BootSourceOverrideMode, images: this.drives.map(({ image }) => image) };
    if (enabled === "Once") this.override.BootSourceOverrideEnabled = "Disabled";
    this.power = "On";
    this.boots.push(boot);
    this.onBoot?.(boot);
  }
}
