// The real programs that read bootstrap data, as its judges. Each rejects with the program's complaint.

import { run } from "../process/run.ts";
import { inSandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";

export interface CloudConfig {
  write_files: { path: string; content: string; encoding?: string; permissions?: string }[];
  runcmd: string[];
}

const withFile = (content: string, use: (path: string) => Promise<string>) =>
  inSandbox("validate", async (sandbox) => {
    const output = await use(await sandbox.write("data", content));
    await sandbox.close();
    return output;
  });

const READ = `
import json, sys
from cloudinit import safeyaml
from cloudinit.handlers.jinja_template import render_jinja_payload

text, facts = json.loads(sys.stdin.buffer.read())
if text.startswith("## template: jinja"):
    text = render_jinja_payload(text, "user-data", facts)
json.dump([text, safeyaml.load(text)], sys.stdout)
`;

/** What cloud-init makes of user data on a machine with this instance data. */
export async function readAsCloudInit(userData: string, facts: object = {}) {
  const output = await run(
    programPath("validators", "cloud-init-python"),
    ["-c", READ],
    JSON.stringify([userData, facts]),
  );
  const [text, config] = JSON.parse(output) as [string, CloudConfig];
  return { text, config };
}

const READ_SYSTEM = `
import json, sys
from cloudinit import util

json.dump(util.read_conf_with_confd(sys.argv[1] + "/etc/cloud/cloud.cfg", instance_data_file=sys.argv[2]), sys.stdout)
`;

/** What cloud-init makes of `/etc/cloud` in a file system with this root, on a machine with this instance data. */
export async function cloudInitConfigUnder(root: string, facts: object): Promise<CloudConfig> {
  const python = programPath("validators", "cloud-init-python");
  return JSON.parse(
    await withFile(JSON.stringify(facts), (path) => run(python, ["-c", READ_SYSTEM, root, path])),
  ) as CloudConfig;
}

export const validateCloudConfig = (text: string) =>
  withFile(text, (path) => run(programPath("validators", "cloud-init-schema"), ["--config-file", path]));

/** Its warnings, such as an unknown key, are on stdout. */
export const validateIgnition = (text: string) =>
  withFile(text, (path) => run(programPath("validators", "ignition-validate"), [path]));

export const validateKubeadmConfig = (text: string) =>
  withFile(text, (path) => run(programPath("kubeadm", "kubeadm"), ["config", "validate", "--config", path]));
