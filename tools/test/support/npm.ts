import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { repositoryFolder } from "@ironherd/tools";

/** npm's own settings for the script that started the tests would point it back at the workspace, or skip its build. */
const outside = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) =>
      !/^(npm_(config_(local_prefix|prefix|workspaces?|ignore_scripts)|package|lifecycle|command)|NX_|KUBECONFIG)/.test(
        name,
      ),
  ),
);
const PATH = process.env.PATH.split(":")
  .filter((folder) => !folder.includes("node_modules"))
  .join(":");
const QUIET = { npm_config_audit: "false", npm_config_fund: "false", npm_config_prefer_offline: "true" };

/** Resolves with both streams, or rejects with them. */
export async function shell(cwd: string, [program, ...args]: string[], env = {}) {
  const options = { cwd, env: { ...outside, ...QUIET, PATH, ...env }, maxBuffer: 2 ** 26 };
  const { stdout, stderr } = await promisify(execFile)(program, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout + stderr;
}

/** The tarball of each package, by its folder's name. */
export async function packAll(destination: string) {
  await shell(repositoryFolder, ["npm", "pack", "--workspace", "packages", "--pack-destination", destination]);
  const files = readdirSync(destination).filter((file) => file.endsWith(".tgz"));
  return Object.fromEntries(files.map((file) => [file.replace(/^ironherd-|-\d.*$/g, ""), join(destination, file)]));
}

export async function newProject(folder: string, ...installArgs: string[]) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "private": true, "type": "module" }');
  await shell(folder, ["npm", "install", ...installArgs]);
  return folder;
}

export const ironherdIn = (project: string, args: string[], env = {}, cwd = project) =>
  shell(cwd, [join(project, "node_modules/.bin/ironherd"), ...args], {
    XDG_CONFIG_HOME: join(project, "config"),
    ...env,
  });

export const quickstartIn = (project: string) =>
  ironherdIn(project, ["up", "-f", join(repositoryFolder, "examples/quickstart.yaml"), "--state", "state"]);
