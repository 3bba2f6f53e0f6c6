// Real clients, as judges of the Redfish simulator and of the data that hosts are served.

import { writeFile } from "node:fs/promises";
import { run } from "../process/run.ts";
import { inSandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";
import type { RedfishLab } from "./redfish/simulator.ts";

/** Whatever the environment says, loopback is not behind a proxy. */
const direct = (program: string, args: string[], input?: string) =>
  run("env", ["no_proxy=127.0.0.1", program, ...args], input);

export const redfishtool = ({ url, username, password }: RedfishLab, ...args: string[]) =>
  direct(programPath("bmc", "redfishtool"), [
    "-r",
    new URL(url).host,
    "-S",
    "Never",
    "-u",
    username,
    "-p",
    password,
    ...args,
  ]);

const SUSHY = `
import json, sys, sushy
url, username, password = json.load(sys.stdin)
session = sushy.auth.SessionAuth(username=username, password=password)
root = sushy.Sushy(url + "/redfish/v1", auth=session)
`;

/** Runs Python in which `root` is sushy's view of the service. Resolves with what it leaves in `result`. */
export async function withSushy({ url, username, password }: RedfishLab, script: string): Promise<unknown> {
  const program = `${SUSHY}${script}\nsession.close()\njson.dump(result, sys.stdout)`;
  return JSON.parse(
    await direct(programPath("bmc", "bmc-python"), ["-c", program], JSON.stringify([url, username, password])),
  );
}

export interface InstanceData {
  userData: string;
  metaData: Record<string, string>;
  /** In cloud-init's own form. */
  network?: unknown;
}

const UNPACK = `
import os, sys, pycdlib
image, folder = sys.argv[1:]
iso = pycdlib.PyCdlib()
iso.open(image)
for parent, _, names in iso.walk(joliet_path="/"):
    os.makedirs(folder + parent, exist_ok=True)
    for name in names:
        iso.get_file_from_iso(f"{folder}{parent}/{name}", joliet_path=f"{parent}/{name}")
`;

const CONFIG_DRIVE = `
import json, sys
from cloudinit.sources import DataSourceConfigDrive as source
from cloudinit.sources.helpers import openstack
found = source.read_config_drive(sys.argv[1])
network = found.get("networkdata") and openstack.convert_net_json(found["networkdata"], json.loads(sys.argv[2]))
json.dump({"userData": found["userdata"].decode(), "metaData": found["metadata"], "network": network}, sys.stdout)
`;

/** What cloud-init finds on an image, on a machine whose interfaces have these names by MAC address. */
export function readConfigDrive(image: Buffer, interfaces = {}): Promise<InstanceData & { label: string }> {
  return inSandbox("drive", async (sandbox) => {
    const [file, folder] = [sandbox.path("drive.iso"), sandbox.path("mounted")];
    await writeFile(file, image);
    const label = await run("sh", ["-c", 'PATH="$PATH:/usr/sbin:/sbin" exec blkid -p -s LABEL -o value "$0"', file]);
    await run(programPath("bmc", "bmc-python"), ["-c", UNPACK, file, folder]);
    const python = programPath("validators", "cloud-init-python");
    const output = await run(python, ["-c", CONFIG_DRIVE, folder, JSON.stringify(interfaces)]);
    await sandbox.close();
    return { ...(JSON.parse(output) as InstanceData), label: label.trim() };
  });
}

const NO_CLOUD = `
import json, sys
from cloudinit import util
meta, user, *_ = util.read_seeded(sys.argv[1], retries=0)
json.dump({"userData": user.decode(), "metaData": meta}, sys.stdout)
`;

/** What cloud-init finds when it is booted with `ds=nocloud-net;s=URL`. */
export const readNoCloud = async (url: string) =>
  JSON.parse(await direct(programPath("validators", "cloud-init-python"), ["-c", NO_CLOUD, url])) as InstanceData;
