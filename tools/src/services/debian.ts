// Debian's packages, unpacked and never installed: that needs no root, and cloud-init or Ignition would change
// how this machine boots.

import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { run } from "../process/run.ts";

/** Each program is a line of shell, in which `$ROOT` is where the packages were unpacked. */
async function unpack(prefix: string, packages: string[], programs: Record<string, string>): Promise<void> {
  const [downloads, bin] = [join(prefix, "downloads"), join(prefix, "bin")];
  for (const folder of [downloads, bin]) await mkdir(folder, { recursive: true });
  await run("sh", ["-c", 'cd "$0" && exec apt-get download "$@"', downloads, ...packages]);
  for (const file of await readdir(downloads)) await run("dpkg", ["-x", join(downloads, file), join(prefix, "root")]);
  await rm(downloads, { recursive: true });
  for (const [name, command] of Object.entries(programs)) {
    const script = `#!/bin/sh\nROOT="$(dirname "$0")/../root"\n${command} "$@"\n`;
    await writeFile(join(bin, name), script, { mode: 0o755 });
  }
}

const CLOUD_INIT_LIBRARIES =
  "attr certifi chardet charset-normalizer configobj idna jinja2 json-pointer jsonpatch jsonschema markupsafe netifaces oauthlib pyrsistent requests serial six urllib3 yaml";

export const DEBIAN_PYTHON = "/usr/bin/python3";
const PYTHON = `PYTHONPATH="$ROOT/usr/lib/python3/dist-packages" exec ${DEBIAN_PYTHON} -S`;

export const unpackValidators = (prefix: string) =>
  unpack(prefix, ["cloud-init", "ignition", ...CLOUD_INIT_LIBRARIES.split(" ").map((name) => `python3-${name}`)], {
    "cloud-init-python": PYTHON,
    "cloud-init-schema": `${PYTHON} "$ROOT/usr/bin/cloud-init" schema`,
    "ignition-validate": 'exec "$ROOT/usr/bin/ignition-validate"',
  });

export const unpackRuntime = (prefix: string) =>
  unpack(prefix, ["containerd", "runc", "busybox"], {
    containerd: 'PATH="$ROOT/usr/bin:$ROOT/usr/sbin:$PATH" exec "$ROOT/usr/bin/containerd"',
    busybox: 'PATH="$ROOT/bin:$ROOT/usr/bin" exec busybox',
  });

export const unpackPromtool = (prefix: string) =>
  unpack(prefix, ["prometheus"], { promtool: 'exec "$ROOT/usr/bin/promtool"' });

const IPMI_LIBRARIES =
  "libfreeipmi17 libgcrypt20 libgpg-error0 libncurses6 libopenipmi0 libpopt0 libreadline8 libssl3 libtinfo6";
const REDFISH_LIBRARIES =
  "certifi chardet charset-normalizer dateutil idna pbr pkg-resources pycdlib requests six stevedore sushy urllib3";
const LINKED = `LD_LIBRARY_PATH="$(printf %s: "$ROOT"/usr/lib/*-linux-* "$ROOT"/lib/*-linux-*)$ROOT/usr/lib" exec`;

export const unpackBmcTools = (prefix: string) =>
  unpack(
    prefix,
    [
      ...`openipmi ipmitool redfishtool ${IPMI_LIBRARIES}`.split(" "),
      ...REDFISH_LIBRARIES.split(" ").map((name) => `python3-${name}`),
    ],
    {
      ipmi_sim: `${LINKED} "$ROOT/usr/bin/ipmi_sim"`,
      ipmitool: `${LINKED} "$ROOT/usr/bin/ipmitool"`,
      redfishtool: `${PYTHON} "$ROOT/usr/bin/redfishtool"`,
      "bmc-python": PYTHON,
    },
  );
