// The real OpenStack of `tools/scripts/openstack-lab`.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { repositoryFolder } from "../folders.ts";
import { whenThisProcessDies } from "../process/watchdog.ts";

const SCRIPT = join(repositoryFolder, "tools/scripts/openstack-lab");

/** Names the folder of a lab that is up, with Cinder and Octavia. */
export const LAB_VARIABLE = "OPENSTACK_LAB_DIR";

async function script(...args: string[]): Promise<void> {
  const child = spawn(SCRIPT, args, {
    stdio: ["ignore", 2, 2],
    env: { ...process.env, OPENSTACK_LAB_EXTRAS: "cinder octavia" },
  });
  const [code] = (await once(child, "exit")) as [number | null];
  if (code !== 0) throw new Error(`openstack-lab ${args[0]} failed`);
}

/** Why there can be no lab on this machine, if there is a reason. */
export function labObstacle(): string | undefined {
  if (process.env[LAB_VARIABLE] || spawnSync(SCRIPT, ["installed"]).status === 0) return undefined;
  if (process.getuid?.() === 0 && existsSync("/etc/debian_version")) return undefined;
  return "The OpenStack lab is not installed. On Debian 12, run `sudo tools/scripts/openstack-lab install`.";
}

export const installOpenStackLab = () => script("install");

/** Installs and starts a lab, unless the variable names one. It ends with this process at the latest. */
export async function startOpenStackLab(): Promise<{ folder: string; stop(): Promise<void> }> {
  const running = process.env[LAB_VARIABLE];
  if (running) return { folder: running, stop: async () => {} };
  await installOpenStackLab();
  const folder = mkdtempSync(join(tmpdir(), "ironherd-openstack-"));
  const callOff = whenThisProcessDies(SCRIPT, "down", folder);
  await script("up", folder);
  return {
    folder,
    async stop() {
      await script("down", folder);
      callOff();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
