// What a stranger gets: the packed tarballs, installed outside the workspace.

import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { needs, programPath, repositoryFolder } from "@ironherd/tools";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startCloud } from "../../../examples/provider/test/cloud.js";
import { ironherdIn, newProject, packAll, quickstartIn, shell } from "../support/npm.ts";

const scratch = mkdtempSync(join(tmpdir(), "ironherd-packed-"));
const bin = (name) => join(repositoryFolder, "node_modules/.bin", name);
let tarballs, project;

beforeAll(async () => {
  tarballs = await packAll(scratch);
  project = await newProject(join(scratch, "everything"), ...Object.values(tarballs));
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

test("the quickstart runs, and loads no cloud's client", async () => {
  expect(await quickstartIn(project)).toContain("3/3 ready");
  const hooks = `export const resolve = (name, context, next) => /^(@aws-sdk|axios)/.test(name) ? Promise.reject(new Error("loaded " + name)) : next(name, context);`;
  const register = `import { register } from "node:module"; register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hooks)}`)});`;
  writeFileSync(join(project, "forbid.mjs"), register);
  // Hooks see only `import`.
  const onExit = `if (/@aws-sdk/.test(Object.keys(require.cache))) (console.error("required it"), (process.exitCode = 9))`;
  writeFileSync(join(project, "forbid.cjs"), `process.on("exit", () => { ${onExit} });`);
  const env = { NODE_OPTIONS: "--import=./forbid.mjs --require=./forbid.cjs" };
  await expect(shell(project, ["node", "-e", "require('@aws-sdk/client-sts')"], env)).rejects.toThrow("required it");
  await expect(shell(project, ["node", "-e", "import('axios')"], env)).rejects.toThrow("loaded axios");
  expect(await ironherdIn(project, ["scale", "md/quickstart-workers", "--replicas=4", "--state=state"], env)).toContain(
    "scaled to 4",
  );
  expect(await ironherdIn(project, ["providers", "--state=state"], env)).toMatch(
    /aws[^]*baremetal[^]*kubeadm[^]*openstack/,
  );
});

// The compiler leaves the extension of some nested `import()` calls as it is, and only running the call would show that.
test("no built file imports a source file", () => {
  const installed = join(project, "node_modules/@ironherd");
  const built = readdirSync(installed, { recursive: true }).filter((path) => /^[^/]+\/dist\/.*\.js$/.test(path));
  expect(built.length).toBeGreaterThan(100);
  expect(built.filter((path) => /import\("[^"]*\.ts"\)/.test(readFileSync(join(installed, path), "utf8")))).toEqual([]);
});

test.for(readdirSync(join(repositoryFolder, "packages")))(
  "%s has a README and a licence, and passes publint and attw",
  async (name) => {
    expect(readdirSync(join(project, "node_modules/@ironherd", name))).toEqual(
      expect.arrayContaining(["README.md", "LICENSE"]),
    );
    expect(await shell(scratch, [bin("publint"), "run", tarballs[name], "--strict"])).toContain("All good");
    // The CLI exports no code.
    const entryPoints =
      name === "cli"
        ? undefined
        : await shell(scratch, [bin("attw"), tarballs[name], "--profile=esm-only", "--no-definitely-typed"]);
    expect(entryPoints ?? "🟢").toContain("🟢");
  },
);

test("core and the OpenStack provider alone are a typed library, with no AWS SDK", async () => {
  const library = await newProject(
    join(scratch, "library"),
    tarballs.core,
    tarballs["provider-openstack"],
    "@types/node@20",
  );
  expect(readdirSync(join(library, "node_modules")).filter((name) => /aws|smithy/.test(name))).toEqual([]);
  const [, program] = /```ts\n([^]*?)```/.exec(
    readFileSync(join(library, "node_modules/@ironherd/core/README.md"), "utf8"),
  );
  writeFileSync(
    join(library, "main.ts"),
    `import openstack from "@ironherd/provider-openstack";\nconsole.log(openstack.name);\n${program}`,
  );
  cpSync(join(repositoryFolder, "examples/quickstart.yaml"), join(library, "cluster.yaml"));
  await shell(library, [
    bin("tsc"),
    "main.ts",
    "--strict",
    "--module",
    "nodenext",
    "--types",
    "node",
    "--skipLibCheck",
  ]);
  expect(await shell(library, ["node", "main.js"])).toBe("openstack\nreached 4\n");
});

async function buildAndTest(folder) {
  await shell(folder, ["npm", "install", "--save-dev", tarballs.core]);
  const output = await shell(folder, ["npm", "test"]);
  expect(output).toMatch(/pass 7\n.*fail 0/);
}

test("the tutorial's provider is under 200 lines, passes the kit, and runs once a config file names it", async () => {
  const folder = join(scratch, "tutorial");
  cpSync(join(repositoryFolder, "examples/provider"), folder, { recursive: true });
  const lines = readdirSync(join(folder, "src")).flatMap((file) =>
    readFileSync(join(folder, "src", file), "utf8").split("\n"),
  );
  expect(lines.length).toBeLessThan(200);
  await buildAndTest(folder);

  // It now has a copy of core of its own, beside the CLI's.
  const cloud = await startCloud();
  onTestFinished(cloud.stop);
  await ironherdIn(
    project,
    ["generate", "cluster", "demo", "-i", "acme", "--provider", ".", "--write-to", "demo.yaml"],
    {},
    folder,
  );
  const up = ["up", "-f", "demo.yaml", "--state", ".ironherd", "--wait-for", "provisioned"];
  await expect(ironherdIn(project, up, cloud.env, folder)).rejects.toThrow(
    "Load an Ironherd plugin that has this kind with --provider",
  );
  await ironherdIn(project, [...up, "--provider", "."], cloud.env, folder);
  expect([...cloud.balancers.values()].map(({ members }) => members)).toEqual([[...cloud.servers.keys()]]);
  expect(atob([...cloud.servers.values()][0].userData)).toContain("api.acme.invalid:6443");
  mkdirSync(join(project, "config/ironherd"), { recursive: true });
  writeFileSync(join(project, "config/ironherd/config.yaml"), "providers: [../../../tutorial]");
  onTestFinished(() => rmSync(join(project, "config"), { recursive: true }));
  await ironherdIn(project, ["delete", "cluster", "demo", "--yes", "--state", ".ironherd"], cloud.env, folder);
  expect([cloud.servers.size, cloud.balancers.size]).toEqual([0, 0]);
});

test("the tutorial's provider, as it was first released, builds against this core and passes the kit", async () => {
  const folder = join(scratch, "released");
  cpSync(new URL("fixtures/released-provider", import.meta.url), folder, { recursive: true });
  renameSync(join(folder, "package.json.template"), join(folder, "package.json"));
  await buildAndTest(folder);
});

test("generate provider writes a package that builds and passes at once", async () => {
  const printed = await ironherdIn(project, ["generate", "provider", "big-sky"], {}, scratch);
  const folder = join(scratch, "ironherd-provider-big-sky");
  expect(await shell(scratch, ["sh", "-ec", printed.match(/^ {2}.*/gm).join("\n")])).toMatch(/pass 7\n.*fail 0/);
  expect(await ironherdIn(project, ["providers", "--provider", folder, "--state=state"])).toMatch(
    /big-sky +BigSkyCluster, BigSkyMachine, BigSkyMachineTemplate/,
  );
  await expect(ironherdIn(project, ["generate", "provider", "big-sky"], {}, scratch)).rejects.toThrow("is not empty");
});

needs("linters")("with the real checkers", () => {
  test("the workflows pass actionlint", async () => {
    const workflows = readdirSync(join(repositoryFolder, ".github/workflows")).map(
      (file) => `.github/workflows/${file}`,
    );
    expect(workflows).toHaveLength(2);
    expect(await shell(repositoryFolder, [programPath("linters", "actionlint"), ...workflows])).toBe("");
  });

  test("kustomize builds what install --print gives, and can change its image", async () => {
    const folder = join(scratch, "gitops");
    mkdirSync(folder);
    const printed = await ironherdIn(project, ["install", "--print"]);
    writeFileSync(join(folder, "ironherd.yaml"), printed);
    writeFileSync(
      join(folder, "kustomization.yaml"),
      "resources: [ironherd.yaml]\nimages: [{name: ironherd, newName: mine, newTag: '7'}]",
    );
    const built = await shell(folder, [programPath("linters", "kustomize"), "build"]);
    expect(built).toContain("image: mine:7");
    expect(built.match(/^kind: /gm)).toHaveLength(printed.match(/^kind: /gm).length);
  });
});
