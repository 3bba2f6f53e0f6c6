import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startDaemon, type Daemon, type DaemonSpec } from "./daemon.ts";
import { whenThisProcessDies } from "./watchdog.ts";

/** A temporary folder and the servers that run in it, all ended together. */
export interface Sandbox {
  path(name: string): string;
  /** Resolves with the file's path. */
  write(name: string, content: string): Promise<string>;
  start(spec: DaemonSpec): Promise<Daemon>;
  close(): Promise<void>;
}

/** Builds a lab in a new sandbox. If building fails, nothing is left behind. */
export async function inSandbox<Lab>(label: string, build: (sandbox: Sandbox) => Promise<Lab>): Promise<Lab> {
  const folder = await mkdtemp(join(tmpdir(), `ironherd-${label}-`));
  const cancelRemoval = whenThisProcessDies("rm", "-rf", folder);
  const daemons: Daemon[] = [];
  const sandbox: Sandbox = {
    path: (name) => join(folder, name),
    async write(name, content) {
      await writeFile(sandbox.path(name), content, { mode: 0o600 });
      return sandbox.path(name);
    },
    async start(spec) {
      const daemon = await startDaemon(spec);
      daemons.push(daemon);
      return daemon;
    },
    async close() {
      await Promise.all(daemons.map((daemon) => daemon.stop()));
      await rm(folder, { recursive: true, force: true });
      cancelRemoval();
    },
  };

  try {
    return await build(sandbox);
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}
