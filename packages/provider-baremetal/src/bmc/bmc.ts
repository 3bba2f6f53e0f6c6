import type { Hardware } from "../api/host.ts";

export type Power = "on" | "off" | "changing";

export interface Boot {
  /** Without one, the host boots from the network. */
  iso?: string;
  /** Only the next boot, after which the host starts from its disk. */
  once: boolean;
  uefi: boolean;
  /** Where the config drive is served, less its file name's ending. */
  configDrive?: string;
}

/** One session with a BMC. Each call is idempotent, and fails with a `ProviderError` that quotes no secret. */
export interface Bmc {
  power(): Promise<Power>;
  /** "shutdown" asks the operating system, where the BMC can. */
  setPower(to: "on" | "off" | "shutdown"): Promise<void>;
  /** Resolves with whether the config drive was mounted. */
  prepareBoot(boot: Boot): Promise<boolean>;
  /** Call it before each later start of a host that is always to boot this way, as its override may have lapsed. */
  repeatBoot(boot: Boot): Promise<void>;
  /** Ejects all but this ISO, from which the host runs. */
  ejectData(iso: string): Promise<void>;
  /** Ends a boot override, and ejects what was mounted. */
  vacate(): Promise<void>;
  /** Undefined where the protocol has none. */
  inventory(): Promise<Hardware | undefined>;
  /** IPMI's cipher suite, once one has worked. */
  readonly cipherSuite?: string;
  /** Never fails. */
  close(): Promise<void>;
}

export interface Credentials {
  username: string;
  password: string;
  /** PEM. */
  authority?: string;
}

/** How much of a BMC's or ipmitool's error text goes into a condition. */
export const MAX_ERROR_LENGTH = 300;
