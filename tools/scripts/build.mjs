// Makes a fresh clone runnable: installs the dependencies if the lockfile has changed, then builds what has.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";

const root = join(import.meta.dirname, "..", "..");
const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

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

if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) {
  step("Installing dependencies...", "npm ci --include=dev");
}
step("Building...", "npx --no-install nx run-many --target=build --output-style=static");
