// Works on a copy of the tracked files, as they are in the working tree.

import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { repositoryFolder } from "@ironherd/tools";
import { runServer } from "verdaccio";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ironherdIn, newProject, quickstartIn, shell } from "../support/npm.ts";

const scratch = mkdtempSync(join(tmpdir(), "ironherd-release-"));
const clone = join(scratch, "clone");
const NAMES = readdirSync(join(repositoryFolder, "packages"));
const git = (...args) =>
  shell(clone, ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", ...args]);

beforeAll(async () => {
  const files = (
    await shell(repositoryFolder, ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"])
  ).split("\0");
  for (const file of files.filter((name) => name && existsSync(join(repositoryFolder, name))))
    cpSync(join(repositoryFolder, file), join(clone, file), { verbatimSymlinks: true });
  await git("init", "--initial-branch=main");
  await git("add", ".");
  await git("commit", "-m", "Everything");
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

test("the quickstart runs from npm install git+file://", async () => {
  const project = await newProject(join(scratch, "from-git"), `git+file://${clone}`);
  expect(await quickstartIn(project)).toContain("3/3 ready");
  expect(await ironherdIn(project, ["generate", "cluster", "x", "-i", "aws", "--list-variables"])).toContain(
    "AWS_REGION",
  );
}, 600_000);

/** It has no uplink: only the scope @ironherd is sent to it. */
async function startRegistry() {
  const storage = join(scratch, "registry");
  mkdirSync(storage);
  const open = { access: "$all", publish: "$all" };
  const config = {
    storage,
    self_path: storage,
    configPath: join(storage, "config.yaml"),
    uplinks: {},
    packages: { "**": open },
    web: { enable: false },
  };
  const server = await runServer({ ...config, log: { type: "stdout", level: "fatal" } });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  const address = `//127.0.0.1:${server.address().port}/`;
  const published = async (name) =>
    Object.keys((await (await fetch(`http:${address}@ironherd%2f${name}`)).json()).versions ?? {});
  return {
    npmrc: `@ironherd:registry=http:${address}\n${address}:_authToken=anyone\nomit-lockfile-registry-resolved=true\n`,
    url: `http:${address}`,
    versions: async () =>
      Object.fromEntries(await Promise.all(NAMES.map(async (name) => [name, await published(name)]))),
  };
}

test("a changeset for one provider publishes that provider alone, and the result installs and runs", async () => {
  const registry = await startRegistry();
  writeFileSync(join(clone, ".npmrc"), registry.npmrc);
  for (const name of NAMES)
    cpSync(join(repositoryFolder, "packages", name, "dist"), join(clone, "packages", name, "dist"), {
      recursive: true,
    });
  const changeset = join(repositoryFolder, "node_modules/.bin/changeset");
  const release = async () => {
    await shell(clone, [changeset, "version"]);
    await git("commit", "--all", "-m", "Version");
    // Every address is the loopback one, so that no slip could publish elsewhere.
    await shell(clone, [changeset, "publish", "--no-git-tag"], {
      npm_config_registry: registry.url,
      npm_config_prefer_offline: "false",
    });
    return registry.versions();
  };
  const first = await release();
  expect(Object.values(first).map(({ length }) => length)).toEqual(NAMES.map(() => 1));

  writeFileSync(
    join(clone, ".changeset/mend.md"),
    '---\n"@ironherd/provider-openstack": patch\n---\n\nMend something.\n',
  );
  const next = first["provider-openstack"][0].replace(/\d+$/, (patch) => Number(patch) + 1);
  expect(await release()).toEqual({ ...first, "provider-openstack": [...first["provider-openstack"], next] });

  const project = join(scratch, "from-registry");
  mkdirSync(project);
  writeFileSync(join(project, ".npmrc"), registry.npmrc);
  await newProject(project, "@ironherd/cli");
  expect(
    JSON.parse(readFileSync(join(project, "node_modules/@ironherd/provider-openstack/package.json"), "utf8")).version,
  ).toBe(next);
  expect(await quickstartIn(project)).toContain("3/3 ready");
}, 600_000);
