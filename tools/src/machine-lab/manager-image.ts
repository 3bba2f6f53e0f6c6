// The Dockerfile's image, made without a registry, and with the lab's provider added.

import { cp, mkdir, readdir } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { repositoryFolder } from "../folders.ts";
import { run } from "../process/run.ts";
import { inSandbox } from "../process/sandbox.ts";
import { machineLab } from "./lab.ts";

const IMAGE = "lab.test/ironherd:1";
const HOME = "/opt/ironherd";

const npm = (...args: string[]) => run("npm", ["--prefix", repositoryFolder, ...args]);

async function addPackages(modules: string, scratch: string): Promise<void> {
  await mkdir(scratch);
  await npm("pack", "--workspace", join(repositoryFolder, "packages"), "--pack-destination", scratch);
  for (const tarball of await readdir(scratch)) {
    const folder = join(modules, "@ironherd", tarball.replace(/^ironherd-(.*)-[\d.]+\.tgz$/, "$1"));
    await mkdir(folder, { recursive: true });
    await run("tar", ["-xzf", join(scratch, tarball), "-C", folder, "--strip-components=1"]);
  }
  for (const path of ["package.json", "dist/machine-lab/provider"])
    await cp(join(repositoryFolder, "tools", path), join(modules, "@ironherd/tools", path), { recursive: true });
}

async function addDependencies(home: string): Promise<void> {
  const paths = (await npm("ls", "--omit=dev", "--all", "--parseable")).split("\n");
  for (const path of paths.map((one) => relative(repositoryFolder, one))) {
    if (!/^node_modules\/(?!@ironherd\/)/.test(path)) continue;
    await mkdir(dirname(join(home, path)), { recursive: true });
    await run("cp", ["-rT", join(repositoryFolder, path), join(home, path)]);
  }
}

/** Only machines that are created afterwards have it. Resolves with its name. */
export const addManagerImage = () =>
  inSandbox("image", async (sandbox) => {
    const root = sandbox.path("root");
    await addPackages(join(root, HOME, "node_modules"), sandbox.path("tarballs"));
    await addDependencies(join(root, HOME));
    await cp(process.execPath, join(root, "usr/local/bin/node"));
    await machineLab("image", IMAGE, root, "node", `${HOME}/node_modules/@ironherd/cli/bin/ironherd.js`);
    await sandbox.close();
    return IMAGE;
  });
