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
  /** Ends a boot override, and ejects what was mounted. "data" leaves a live ISO, and the boot from it, in place. */
  eject(what: "all" | "data"): Promise<void>;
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
