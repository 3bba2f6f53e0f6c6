// Makes a fresh clone runnable: installs the dependencies if the lockfile has changed, then builds what has.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const root = join(import.meta.dirname, "..", "..");

function packagesIn(lockfile) {
  const path = join(root, lockfile);
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")).packages : {};
}

function isInstalled() {
  const installed = packagesIn("node_modules/.package-lock.json");
  return Object.entries(packagesIn("package-lock.json")).every(
    ([path, { version, optional }]) =>
      !path.includes("node_modules/") || optional || (path in installed && installed[path].version === version),
  );
}

/** Quiet unless it fails. */
function step(title, command) {
  console.error(title);
  const { status, stdout, stderr } = spawnSync(command, {
    cwd: root,
    shell: true,
    encoding: "utf8",
    maxBuffer: 2 ** 26,
  });
  if (status === 0) return;
  console.error(stdout, stderr);
  process.exit(status ?? 1);
}

if (!isInstalled()) step("Installing dependencies...", "npm ci --include=dev");
step("Building...", "npx --no-install nx run-many --target=build --output-style=static");
