// BMCs that speak real IPMI over UDP on loopback: OpenIPMI's ipmi_sim, with files for a machine.

import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { eventually } from "../eventually.ts";
import { inSandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";

export interface IpmiLab {
  address: string;
  username: string;
  password: string;
  /** The folder that holds the real ipmitool. */
  programs: string;
  /** Each change that a client asked for: "power 1", "boot pxe", "shutdown 1". */
  events(): Promise<string[]>;
  isOn(): Promise<boolean>;
  /** Makes chassis commands fail, or work again. */
  setFailing(failing: boolean): Promise<void>;
  /** From here on it is a dead BMC. */
  stop(): Promise<void>;
}

/** ipmi_sim runs this as `get NAME` or `set NAME VALUE`. */
const CHASSIS = `#!/bin/sh
cd "\${0%/*}"
[ ! -e fail ] || exit 1
case "$1 $2" in
  "get power" | "get boot") read -r value <"$2"; echo "$2:$value" ;;
  "set power" | "set boot") echo "$3" >"$2" ;;
  "set shutdown") echo 0 >power ;;
  "set reset" | "set identify") ;;
  *) exit 1 ;;
esac
if [ "$1" = set ]; then echo "$2 $3" >>events; fi
`;

const MACHINE = "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 1 1 0 0x80 0 1\nmc_enable 0x20\n";

const lanConfig = (port: number, password: string, chassis: string) => `name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 ${port}
  priv_limit admin
${["callback", "user", "operator", "admin"].map((role) => `  allowed_auths_${role} md5`).join("\n")}
  guid ${randomBytes(16).toString("hex")}
endlan
chassis_control "${chassis}"
user 2 true "admin" "${password}" admin 32 md5
`;

async function freeUdpPort(): Promise<number> {
  const socket = createSocket("udp4").bind(0, "127.0.0.1");
  await once(socket, "listening");
  const { port } = socket.address();
  await once(socket.close(), "close");
  return port;
}

/** It refuses cipher suite 17, as many older BMCs do. */
export function startIpmi(): Promise<IpmiLab> {
  return inSandbox("ipmi", async (sandbox) => {
    const [port, password] = [await freeUdpPort(), randomBytes(8).toString("hex")];
    await mkdir(sandbox.path("state"));
    await writeFile(sandbox.path("chassis"), CHASSIS, { mode: 0o755 });
    for (const [name, content] of Object.entries({ power: "0\n", boot: "none\n", events: "" }))
      await sandbox.write(name, content);
    const lan = await sandbox.write("lan.conf", lanConfig(port, password, sandbox.path("chassis")));
    const flags = ["-n", "-c", lan, "-f", await sandbox.write("bmc.emu", MACHINE), "-s", sandbox.path("state")];
    // It announces nothing, and a probe would use up a session, so the kernel is asked.
    const args = ["-c", 'echo started; exec "$@"', "sh", programPath("bmc", "ipmi_sim"), ...flags];
    await sandbox.start({ program: "sh", args, ready: /started/ });
    const bound = `0100007F:${port.toString(16).toUpperCase().padStart(4, "0")} `;
    await eventually("ipmi_sim to listen", async () => (await readFile("/proc/net/udp", "utf8")).includes(bound));

    const lines = async (name: string) => (await readFile(sandbox.path(name), "utf8")).split("\n").filter(Boolean);
    return {
      address: `ipmi://127.0.0.1:${port}`,
      username: "admin",
      password,
      programs: dirname(programPath("bmc", "ipmitool")),
      events: () => lines("events"),
      isOn: async () => (await lines("power"))[0] === "1",
      setFailing: (failing) => (failing ? writeFile(sandbox.path("fail"), "") : rm(sandbox.path("fail"))),
      stop: () => sandbox.close(),
    };
  });
}
