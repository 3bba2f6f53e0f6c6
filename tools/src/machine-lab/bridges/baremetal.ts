// A simulated BMC's power switches a lab machine, which reads the config drive in the BMC's second virtual drive.

import { writeFile } from "node:fs/promises";
import type { Boot, Server } from "../../baremetal/redfish/server.ts";
import { inSandbox } from "../../process/sandbox.ts";
import { BRIDGE_ADDRESS, createMachine, listMachines, machineLab } from "../lab.ts";
import { type Bridge, repeat } from "./bridge.ts";

const switchOn = (name: string, driveUrl: string | undefined) =>
  inSandbox("drive", async (sandbox) => {
    if (driveUrl) {
      const reply = await fetch(driveUrl);
      if (!reply.ok) throw new Error(`The config drive of ${name} is answered with ${reply.status}`);
      await writeFile(sandbox.path("drive.iso"), Buffer.from(await reply.arrayBuffer()));
    }
    await machineLab("on", name, driveUrl ? sandbox.path("drive.iso") : "");
    await sandbox.close();
  });

/** A boot from anything but the disk stands for an installer, which leaves a new system of this version. */
export function bridgeBareMetal(servers: readonly Server[], version: string): Bridge {
  const running = new Map<Server, Boot | undefined>();
  return repeat(async () => {
    for (const server of servers) {
      const name = server.id;
      const boot = server.power === "On" ? server.boots.at(-1) : undefined;
      if (boot === running.get(server)) continue;
      running.set(server, boot);
      if (boot && boot.from !== "Hdd") {
        await machineLab("destroy", name);
        await createMachine({ name, version });
      }
      if (!(await listMachines()).some((machine) => machine.name === name)) continue;
      await machineLab("off", name);
      if (boot) await switchOn(name, boot.images[1]);
      // In kube-vip's place, it leads to whichever hosts have an API server.
      await machineLab("balance", "hosts", "-l", `${BRIDGE_ADDRESS}:6443`, ...servers.map(({ id }) => id));
    }
  });
}
