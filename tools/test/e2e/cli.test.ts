// The built command on the embedded store.

import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { CLI, newUser } from "../support/user.ts";

const QUICKSTART = join(repositoryFolder, "examples/quickstart.yaml");
const quickstart = readFileSync(QUICKSTART, "utf8");

test("npm start's command ignores the user's cluster, and every command that it suggests works", async () => {
  const user = newUser({ env: { KUBECONFIG: "/does/not/exist" } });
  const { start } = JSON.parse(readFileSync(join(repositoryFolder, "package.json"), "utf8")).scripts;
  const args = start.split(" ").map((word) => (word === "examples/quickstart.yaml" ? QUICKSTART : word));
  const { stdout, stderr } = await user.ironherd(...args.slice(1));
  expect(stderr).toMatch(/^Target: the embedded store in .*\nThis cluster is simulated/);
  expect(stdout).toMatch(/MachineDeployment\/quickstart-workers +3\/3 ready/);

  const outputs = [];
  for (const line of stdout.split("Try next:\n")[1].trim().split("\n"))
    outputs.push((await user.ironherd(...line.trim().split(" ").slice(1))).stdout);
  expect(outputs).toEqual([
    expect.stringMatching(/^NAME +CLUSTER +NODE NAME.*\n(quickstart-.* Running .*\n){4}$/),
    expect.stringMatching(/^✔ Cluster\/quickstart +Provisioned/),
    expect.stringContaining("5/5 ready"),
    "Cluster/quickstart deleted\n",
  ]);
  expect(await user.list("machines", "--state", ".ironherd")).toEqual([]);
});

test("plan, rollout and orphans see a cluster through a change", async () => {
  const user = newUser();
  await user.ironherd("up", "-f", QUICKSTART);
  const names = async () =>
    (await user.list("machines")).map(({ metadata }) => metadata.name).filter((name) => name.includes("workers"));
  const before = await names();
  const upgrade = user.save("upgrade.yaml", quickstart.replace("      version: v1.34.0", "      version: ${VERSION}"));
  const env = { VERSION: "v1.35.0" };

  expect(await user.run(["plan", "-f", QUICKSTART, "--detailed-exitcode"])).toMatchObject({
    code: 0,
    stdout: "No Machine changes.\n",
  });
  const plan = await user.run(["plan", "-f", upgrade, "--substitute", "--detailed-exitcode"], { env });
  expect([plan.code, ...plan.stdout.split("\n").map((line) => line.trim())]).toEqual([
    3,
    "~ MachineDeployment default/quickstart-workers",
    'spec.template.spec.version: "v1.34.0" -> "v1.35.0"',
    "",
    "MachineDeployment default/quickstart-workers: 3 Machines, 4 at the peak",
    "± replace 3",
    'because spec.template.spec.version: "v1.34.0" -> "v1.35.0"',
    ...before,
    "",
    "Objects: 1 to update.",
    "Machines: 0 to create, 3 to replace, 0 to update in place, 0 to delete.",
    "",
  ]);

  const pool = "md/quickstart-workers";
  await user.ironherd("rollout", "pause", pool);
  expect((await user.run(["up", "-f", upgrade, "--substitute"], { env })).code).toBe(0);
  expect(await user.run(["rollout", "status", pool])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("will stay until the rollout is resumed"),
  });
  expect(await names()).toEqual(before);

  const seen = new Set(before);
  for (const [round, action] of ["resume", "restart"].entries()) {
    await user.ironherd("rollout", action, pool);
    expect((await user.ironherd("rollout", "status", pool)).stdout).toContain("has rolled out");
    for (const name of await names()) seen.add(name);
    expect(seen.size).toBe(6 + 3 * round);
  }
  expect(JSON.parse((await user.ironherd("orphans", "-o", "json")).stdout)).toEqual({ orphans: [], unchecked: [] });
});

test("with -o, standard output is data alone", async () => {
  const user = newUser();
  const { stdout } = await user.run(["up", "-f", "-", "-n", "team", "-o", "json"], { input: quickstart });
  expect(JSON.parse(stdout)).toMatchObject([{ kind: "Cluster", state: "ready" }]);
  expect([(await user.list("ma")).length, (await user.list("ma", "-A")).length]).toEqual([0, 4]);

  const exported = (await user.ironherd("get", "md", "quickstart-workers", "-n", "team", "-o", "yaml")).stdout;
  expect((await user.run(["plan", "-f", "-"], { input: exported })).stdout).toBe("No Machine changes.\n");
});

test("a wait that cannot end says why, and Ctrl-C loses nothing", async () => {
  const user = newUser();
  const stuck = user.save("stuck.yaml", quickstart.replace("name: quickstart-bootstrap", "name: misnamed"));
  const waiting = user.start(["up", "-f", stuck]);
  await expect
    .poll(() => waiting.output.stderr)
    .toMatch(/control-plane: .*The Secret quickstart-bootstrap does not exist/);
  expect(await waiting.kill("SIGINT")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("error: interrupted"),
  });
  expect(await user.run(["up", "-f", stuck, "--timeout", "1ms"])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(
      /timed out after 1ms, still waiting for:.*\n +Machine quickstart-control-plane: The Secret/s,
    ),
  });
  await user.ironherd("up", "-f", QUICKSTART);
});

test.for([
  [["up", "-f", "syntax.yaml"], 2, "syntax.yaml:2: not valid YAML"],
  [
    ["up", "-f", QUICKSTART, "-f", "typo.yaml"],
    2,
    /typo.yaml:\d+: MachineDeployment quickstart-workers: spec.replcas is not a known field/,
  ],
  [
    ["up", "-f", "dangling.yaml"],
    2,
    /dangling.yaml:\d+: .*SimulatedMachineTemplate default\/quickstart-workers, which is in neither/,
  ],
  [["up", "-f", "missing.yaml"], 2, "missing.yaml does not exist"],
  [["up", "-f", QUICKSTART, "--timeout", "soon"], 2, "--timeout must be a duration"],
  [["up", "-f", QUICKSTART, "--kubeconfig", "gone"], 2, '--kubeconfig names "gone", which does not exist'],
  [["up"], 2, "say what to apply: -f PATH"],
  [["get", "machnes"], 2, "did you mean machines?"],
  [["scale", "md/x", "--replicas", "many"], 2, "must be a whole number"],
  [["install", "--crds-only"], 2, "needs no installation"],
  [["providers", "--provider", "./nowhere"], 2, "cannot load the provider ./nowhere"],
  [["describe", "cluster", "x"], 1, /Cluster default\/x does not exist in the embedded store in .*ironherd/],
])("%j exits %i and writes nothing", async ([args, code, message]) => {
  const user = newUser();
  user.save("syntax.yaml", "a: 1\n b: [");
  user.save("typo.yaml", quickstart.replace("replicas", "replcas"));
  user.save("dangling.yaml", quickstart.slice(0, quickstart.lastIndexOf("---")));
  const result = await user.run(args);
  expect([result.code, result.stdout]).toEqual([code, ""]);
  expect(result.stderr).toMatch(message);
  expect(readdirSync(user.home).sort()).toEqual(["dangling.yaml", "syntax.yaml", "typo.yaml"]);
});

test("a cluster that was applied and never built is deleted whole", async () => {
  const user = newUser();
  await user.ironherd("up", "-f", QUICKSTART, "--no-wait");
  await user.ironherd("delete", "cluster", "quickstart", "--yes");
  for (const kind of ["md", "machines", "simulatedmachines", "simulatedclusters"])
    expect(await user.list(kind)).toEqual([]);
});

test("delete needs consent, and refuses what is paused", async () => {
  const user = newUser();
  await user.ironherd("up", "-f", user.save("paused.yaml", quickstart.replace("spec:\n", "spec:\n  paused: true\n")));
  expect(await user.run(["delete", "secret", "quickstart-bootstrap"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("pass --yes"),
  });
  expect(await user.run(["delete", "cluster/quickstart", "--yes"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is paused: end the pause first"),
  });
  expect((await user.list("clusters"))[0].metadata.deletionTimestamp).toBeUndefined();
});

test.for([
  [["--help"], /node_modules\/(@aws-sdk|@kubernetes|undici|libsql|zod)\/|packages\/core/],
  [["up", "-f", QUICKSTART], /node_modules\/(@aws-sdk|@kubernetes|undici)\//],
])("%j loads no client that it does not need", async ([args, unwanted]) => {
  const user = newUser();
  const log = join(user.home, "loaded");
  user.save(
    "hook.mjs",
    `import { appendFileSync } from "node:fs"; export const load = (url, context, next) => (appendFileSync(${JSON.stringify(log)}, url + "\\n"), next(url, context));`,
  );
  const register = user.save(
    "register.mjs",
    `import { register } from "node:module"; register("./hook.mjs", import.meta.url);`,
  );
  await promisify(execFile)(process.execPath, ["--import", register, CLI, ...args], {
    env: user.environment,
    cwd: user.home,
  });
  const loaded = existsSync(log) ? readFileSync(log, "utf8").split("\n") : [];
  expect(loaded.filter((url) => url.includes("/commander/"))).not.toEqual([]);
  expect(loaded.filter((url) => unwanted.test(url))).toEqual([]);
});
