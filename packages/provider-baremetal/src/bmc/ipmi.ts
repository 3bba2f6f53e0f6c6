import { execFile } from "node:child_process";
import { type ProviderEnvironment, ProviderError, redact } from "@ironherd/core/provider";
import type { IpmiAddress } from "./address.ts";
import { type Bmc, type Boot, type Credentials, MAX_ERROR_LENGTH, type Power } from "./bmc.ts";

interface Options {
  address: IpmiAddress;
  credentials: Credentials;
  /** The cipher suite that worked last time. */
  remembered: string | undefined;
  /** Where to look for ipmitool. */
  path: string | undefined;
  signal: AbortSignal;
  intercept: ProviderEnvironment["intercept"];
}

/** The best first. Left to choose, ipmitool spends ten seconds on a BMC that does not list its suites. */
const CIPHER_SUITES = ["17", "3"];
const SUITE_REFUSED = /Error in open session response message : (?!insufficient resources)|Unsupported cipher suite/i;
/** Only what the BMC has answered counts, because ipmitool also names RAKP when a reply is lost or late. */
const LOGIN_REFUSED =
  /RAKP 2 HMAC is invalid|indicates an error : (?!insufficient resources|\w+ session ID)|insufficient privilege/i;
const NO_ROOM = /insufficient resources for (session|role)/;
const NO_SESSION = /Unable to establish/;
const TIMEOUT_MS = 30_000;
const MOST_OUTPUT_BYTES = 64 * 1_024;
/** The only command that changes nothing. */
const POWER_STATUS = ["power", "status"];
const POWER_WORDS = { on: "on", off: "off", shutdown: "soft" };

export class Ipmi implements Bmc {
  cipherSuite: string | undefined;
  readonly #options: Options;

  constructor(options: Options) {
    const { username, password } = options.credentials;
    if (Buffer.byteLength(username) > 16 || username.startsWith("-") || Buffer.byteLength(password) > 20) {
      throw new ProviderError(
        "InvalidSpec",
        'IPMI takes a username of at most 16 bytes that does not begin with "-", and a password of at most 20',
      );
    }
    this.#options = options;
  }

  async power(): Promise<Power> {
    return /is on/.test(await this.#chassis(POWER_STATUS, /Chassis Power is o(n|ff)/)) ? "on" : "off";
  }

  async setPower(to: keyof typeof POWER_WORDS): Promise<void> {
    await this.#chassis(["power", POWER_WORDS[to]], /Chassis Power Control/);
  }

  async prepareBoot({ iso, uefi }: Boot): Promise<boolean> {
    if (iso) throw new ProviderError("InvalidSpec", "IPMI cannot mount an ISO: use Redfish, or boot from the network");
    await this.#chassis(["bootdev", "pxe", ...(uefi ? ["options=efiboot"] : [])], /Set Boot Device to/);
    return false;
  }

  async repeatBoot(): Promise<void> {}

  async ejectData(): Promise<void> {}

  /** Its boot override lapses by itself. */
  async vacate(): Promise<void> {}

  async inventory(): Promise<undefined> {}

  async close(): Promise<void> {}

  /** Success is judged by what is printed, as ipmitool exits with 0 after some failures. */
  async #chassis(command: string[], success: RegExp): Promise<string> {
    const { address, credentials, remembered, intercept } = this.#options;
    if (intercept && command !== POWER_STATUS) {
      intercept({ action: `chassis ${command[0]}`, detail: command.join(" ") });
      return "";
    }
    const first = this.cipherSuite ?? remembered;
    let errorText = "";
    for (const suite of CIPHER_SUITES.toSorted((a, b) => Number(b === first) - Number(a === first))) {
      const { stdout, stderr } = await this.#ipmitool(suite, command);
      if (success.test(stdout)) {
        this.cipherSuite = suite;
        return stdout;
      }
      errorText = stderr.trim();
      // Any other failure would only be repeated, and a second wrong password may lock the account.
      if (!SUITE_REFUSED.test(errorText)) break;
    }
    const bmc = `The BMC at ${address.host}:${address.port}`;
    if (SUITE_REFUSED.test(errorText))
      throw new ProviderError("Transient", `${bmc} opens no session with cipher suite ${CIPHER_SUITES.join(" or ")}`);
    if (LOGIN_REFUSED.test(errorText))
      throw new ProviderError("Unauthorized", `${bmc} refuses the username or password`);
    if (NO_ROOM.test(errorText)) throw new ProviderError("Transient", `${bmc} has no free session`);
    if (NO_SESSION.test(errorText)) throw new ProviderError("Transient", `${bmc} does not answer`);
    const lastLine = redact(errorText.split("\n").at(-1) ?? "", [credentials.password], MAX_ERROR_LENGTH);
    throw new ProviderError("Transient", `${bmc} failed "chassis ${command.join(" ")}": ${lastLine}`);
  }

  #ipmitool(suite: string, command: string[]): Promise<{ stdout: string; stderr: string }> {
    const { address, credentials, path, signal } = this.#options;
    const flags = [
      ["-I", "lanplus", "-C", suite, "-H", address.host, "-p", String(address.port)],
      ["-U", credentials.username, "-L", address.privilege, "-E"],
      // A slow BMC gets five seconds for each packet. One that is lost is left to the next reconcile.
      ["-N", "5", "-R", "1"],
      // Only with -v does it tell a wrong password from a dead BMC.
      ["-v"],
    ].flat();
    const env = { PATH: path, IPMI_PASSWORD: credentials.password };
    const limits = { timeout: TIMEOUT_MS, maxBuffer: MOST_OUTPUT_BYTES, killSignal: "SIGKILL" as const };
    return new Promise((resolve, reject) => {
      execFile("ipmitool", [...flags, "chassis", ...command], { env, signal, ...limits }, (error, stdout, stderr) => {
        if (error?.code === "ENOENT")
          reject(new ProviderError("InvalidSpec", "IPMI needs the program ipmitool on the manager's PATH"));
        else if (error && typeof error.code !== "number")
          reject(new ProviderError("Transient", `ipmitool did not finish with the BMC at ${address.host}`));
        else resolve({ stdout, stderr });
      }).stdin?.end();
    });
  }
}
