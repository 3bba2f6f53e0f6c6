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

/** One conversation with a BMC. Each call can be repeated, and fails with a `ProviderError` that quotes no secret. */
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

const LONGEST_QUOTE = 300;

/** What a BMC or a program said, made fit for a condition. It may have echoed anything that it was sent. */
export function quotable(said: string, secrets: readonly (string | undefined)[]): string {
  const clean = secrets.reduce<string>((text, secret) => (secret ? text.replaceAll(secret, "…") : text), said);
  return clean
    .replaceAll(/\b[a-z]{3,8}:\/\/[^\s"']+/gi, "<URL>")
    .replaceAll(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .slice(0, LONGEST_QUOTE);
}
