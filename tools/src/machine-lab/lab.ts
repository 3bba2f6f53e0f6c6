// The commands of `tools/scripts/machine-lab`, for the lab that MACHINE_LAB names.

import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { repositoryFolder } from "../folders.ts";
import { run } from "../process/run.ts";
import { inSandbox } from "../process/sandbox.ts";
import type { Balancer, LabMachine } from "./provider/client.ts";

export const SCRIPT = join(repositoryFolder, "tools/scripts/machine-lab");

/** For `--provider`. */
export const LAB_PROVIDER = "@ironherd/tools/lab-provider";

/** Where machines reach this computer. */
export const BRIDGE_ADDRESS = "10.77.0.1";

export const machineLab = async (...args: string[]) => (await run(SCRIPT, args)).trim();

const rowsOf = async (command: string) =>
  (await machineLab(command))
    .split("\n")
    .filter(Boolean)
    .map((line) => line.split(" "));

export const listMachines = async (): Promise<LabMachine[]> =>
  (await rowsOf("list")).map(([name = "", power, address = "", version = "", ...tags]) => ({
    name,
    on: power === "on",
    address,
    version,
    tags: Object.fromEntries(tags.map((tag) => tag.split("=") as [string, string])),
  }));

export const listBalancers = async (): Promise<Balancer[]> =>
  (await rowsOf("balancers")).map(([name = "", endpoint = "", ...members]) => ({ name, endpoint, members }));

/** By path, from the root of a machine's disk. Only root can read them. */
export type Files = Record<string, string | Buffer>;

export interface MachineRequest {
  name: string;
  version: string;
  files?: Files;
  tags?: Record<string, string>;
}

/** The machine is off. */
export const createMachine = ({ name, version, files = {}, tags = {} }: MachineRequest) =>
  inSandbox("machine", async (sandbox) => {
    const disk = sandbox.path("disk");
    await mkdir(disk);
    for (const [path, content] of Object.entries(files)) {
      await mkdir(dirname(join(disk, path)), { recursive: true });
      await writeFile(join(disk, path), content, { mode: 0o600 });
    }
    await machineLab("create", name, version, disk, ...Object.entries(tags).map((tag) => tag.join("=")));
    await sandbox.close();
  });

export const noCloudSeed = (userData: Buffer, metaData: Record<string, string | undefined>): Files => ({
  "var/lib/cloud/seed/nocloud/user-data": userData,
  "var/lib/cloud/seed/nocloud/meta-data": JSON.stringify(metaData),
});
