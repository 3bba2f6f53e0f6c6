// Says why the machine lab cannot run here, if there is a reason, before minutes go into installing and building.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const succeeds = (command) => spawnSync(command, { shell: true }).status === 0;

function obstacle() {
  const system = existsSync("/etc/os-release") ? readFileSync("/etc/os-release", "utf8") : "";
  if (!/^VERSION_CODENAME=bookworm$/m.test(system)) return "it is built from Debian 12, and this is another system";
  if (process.getuid() !== 0)
    return `it needs root. Run: sudo env "PATH=$PATH" npm run ${process.env.npm_lifecycle_event?.replace(/^pre/, "")}`;
  if (!succeeds("unshare --net --mount --pid --cgroup --fork true"))
    return "it needs namespaces of its own, which a container allows only if it is privileged";
  // Under cgroup v2, a group that has processes cannot give controllers to the machines below it.
  if (existsSync("/sys/fs/cgroup/cgroup.controllers"))
    return "it needs cgroup v1. Boot this computer with systemd.unified_cgroup_hierarchy=0";
  if (!succeeds("command -v micromamba || command -v mamba || command -v conda"))
    return "it takes Kubernetes from conda-forge, so micromamba, mamba or conda must be on PATH";
  return undefined;
}

const reason = obstacle();
if (reason) {
  console.error(`The machine lab cannot run here: ${reason}`);
  process.exitCode = 1;
}
