// The machine behind a simulated BMC.

export interface Drive {
  id: string;
  types: string[];
  image?: string;
}

/** What the firmware did when the power came on. */
export interface Boot {
  /** "Hdd" where nothing overrode the boot order. */
  from: string;
  mode: string;
  /** What each drive held. */
  images: (string | undefined)[];
}

export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export class Server {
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
  /** Its operating system hangs, and ignores a request to shut down. */
  hung = false;
  cpus = 32;
  memoryGiB = 128;
  onBoot: ((boot: Boot) => void) | undefined;

  constructor(id: string, index: number, drives: string[][]) {
    this.id = id;
    this.index = index;
    this.drives = drives.map((types, slot) => ({ id: `${types[0]}${slot + 1}`, types }));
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
    else this.power = "Off";
  }

  insert(drive: Drive, image: unknown): void {
    if (drive.image) throw new Refusal(409, "The drive already holds an image.");
    if (typeof image !== "string" || !URL.canParse(image)) throw new Refusal(400, "Image must be a URI.");
    drive.image = image;
  }

  eject(drive: Drive): void {
    if (!drive.image) throw new Refusal(409, "The drive is empty.");
    drive.image = undefined;
  }

  #boot(): void {
    const { BootSourceOverrideEnabled: enabled, BootSourceOverrideTarget: target } = this.override;
    const from = enabled === "Disabled" ? "Hdd" : target;
    const boot = { from, mode: this.override.BootSourceOverrideMode, images: this.drives.map(({ image }) => image) };
    if (enabled === "Once") this.override.BootSourceOverrideEnabled = "Disabled";
    this.power = "On";
    this.boots.push(boot);
    this.onBoot?.(boot);
  }
}
