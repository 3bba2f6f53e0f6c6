import { randomUUID } from "node:crypto";
import { mkdir, rename, rm, symlink } from "node:fs/promises";
import { basename, join } from "node:path";
import { run } from "../process/run.ts";
import type { Service } from "./catalog.ts";
import { findOnPath, isExecutable } from "./locate.ts";

/**
 * Installs under a unique name, then links `<lab>/<service>` to it in one atomic step, so an interrupted or
 * concurrent install is never seen. It is linked because conda and Python environments cannot be moved.
 */
export async function install(service: Service<string>, lab: string): Promise<void> {
  await mkdir(lab, { recursive: true });
  const prefix = join(lab, `${service.name}-${randomUUID().slice(0, 8)}`);
  const link = `${prefix}.link`;
  try {
    await populate(service, prefix);
    const absent = service.programs.filter((program) => !isExecutable(join(prefix, "bin", program)));
    if (absent.length > 0) throw new Error(`The install did not provide ${absent.join(", ")}`);
    await symlink(basename(prefix), link);
    await rename(link, join(lab, service.name));
  } catch (error) {
    for (const path of [link, prefix]) await rm(path, { recursive: true, force: true });
    throw error;
  }
}

async function populate(service: Service<string>, prefix: string): Promise<void> {
  const conda = ["micromamba", "mamba", "conda"].map(findOnPath).find(Boolean);
  if (!conda || service.condaPackages.length === 0) return service.installRelease(prefix);
  const channel = ["-c", "conda-forge", "--override-channels"];
  await run(conda, ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, ...service.condaPackages]);
}
