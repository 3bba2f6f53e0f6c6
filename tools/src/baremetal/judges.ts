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

async function unpack(image: Buffer, file: string, folder: string): Promise<void> {
  await writeFile(file, image);
  await run(programPath("bmc", "bmc-python"), ["-c", UNPACK, file, folder]);
}

/** What cloud-init finds on an image, on a machine whose interfaces have these names by MAC address. */
export function readConfigDrive(image: Buffer, interfaces = {}): Promise<InstanceData & { label: string }> {
  return inSandbox("drive", async (sandbox) => {
    const [file, folder] = [sandbox.path("drive.iso"), sandbox.path("mounted")];
    await unpack(image, file, folder);
    const label = await run("sh", ["-c", 'PATH="$PATH:/usr/sbin:/sbin" exec blkid -p -s LABEL -o value "$0"', file]);
    const python = programPath("validators", "cloud-init-python");
    const output = await run(python, ["-c", CONFIG_DRIVE, folder, JSON.stringify(interfaces)]);
    await sandbox.close();
    return { ...(JSON.parse(output) as InstanceData), label: label.trim() };
  });
}

/** cloud-init's own init stages, with their files in a folder. They run no module or program, and touch no interface. */
const TWO_BOOTS = `
import argparse, json, os, shutil, sys
from unittest import mock
from cloudinit import distros, helpers, netinfo, stages, subp, util
from cloudinit.cmd import main
from cloudinit.sources import DataSourceConfigDrive as source

disk, interfaces = sys.argv[1], json.loads(sys.argv[2])
paths = {"cloud_dir": disk + "/cloud", "run_dir": disk + "/run"}
config = {
    "datasource_list": ["ConfigDrive", "None"],
    "system_info": {"distro": "debian", "paths": paths},
    "def_log_file": None,
    "log_cfgs": [],
    "cloud_init_modules": [],
    "log_basic": False,
    "vendor_data": util.get_builtin_cfg()["vendor_data"],
}
init_paths = helpers.Paths.__init__
helpers.Paths.__init__ = lambda self, _, ds=None: init_paths(self, paths, ds)
stages.fetch_base_config = lambda **_: config
subp.subp = mock.Mock(side_effect=subp.ProcessExecutionError())
util.get_cmdline = netinfo.debug_info = lambda: ""
source.find_candidate_devs = lambda **_: []
source.openstack.net.get_interfaces_by_mac = lambda **_: interfaces
main._maybe_set_hostname = mock.Mock()
stages.Init._apply_netcfg_names = distros.networking.Networking.wait_for_physdevs = mock.Mock()
distros.Distro.generate_fallback_config = lambda _: "DHCP"
applied = distros.Distro.apply_network_config = mock.Mock()

def boot():
    applied.reset_mock()
    shutil.rmtree(paths["run_dir"], ignore_errors=True)
    os.makedirs(paths["run_dir"])
    for local in (True, False):
        found, _ = main.main_init("init", argparse.Namespace(local=local, files=[], debug=False, force=False, reporter=None))
    return {
        "instanceID": found.get_instance_id(),
        "network": applied.call_args and applied.call_args.args[0],
        "enabledWithoutDrive": os.path.exists(paths["cloud_dir"] + "/instance/manual-clean"),
    }

first = boot()
shutil.rmtree(paths["cloud_dir"] + "/seed/config_drive")
print("\\n" + json.dumps([first, boot()]))
`;

export interface CloudInitBoot {
  /** A new one makes cloud-init set the machine up again, with new SSH host keys. */
  instanceID: string;
  /** What it applied in this boot, if anything. */
  network: unknown;
  /** Whether it has left the marker that keeps ds-identify from disabling it at the next boot. */
  enabledWithoutDrive: boolean;
}

/** What cloud-init does on a disk that boots with this config drive, and then once more without it. */
export function bootWithAndWithout(image: Buffer, interfaces = {}): Promise<CloudInitBoot[]> {
  return inSandbox("disk", async (sandbox) => {
    await unpack(image, sandbox.path("drive.iso"), sandbox.path("disk/cloud/seed/config_drive"));
    const python = programPath("validators", "cloud-init-python");
    const output = await run(python, ["-c", TWO_BOOTS, sandbox.path("disk"), JSON.stringify(interfaces)]);
    await sandbox.close();
    return JSON.parse(output.trim().split("\n").at(-1) ?? "") as CloudInitBoot[];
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
