// Ctrl-C in every command.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { Machine, MachineDeployment, openEmbeddedStore } from "@ironherd/core";
import { describe, expect, onTestFinished, test } from "vitest";
import { providerIDsOf, quickstartOf, WORKERS } from "../support/quickstart.ts";
import { standInFor } from "../support/stand-in.ts";
import { newUser } from "../support/user.ts";

const ASK_A_SERVER = [
  "up -f quickstart.yaml",
  "plan -f quickstart.yaml",
  `scale ${WORKERS} --replicas 1`,
  `rollout status ${WORKERS}`,
  "delete cluster quickstart --yes",
  "annotate cluster quickstart a=b",
  "label cluster quickstart a=b",
  "patch cluster quickstart -p {}",
  "edit cluster quickstart",
  "pause cluster quickstart",
  "resume cluster quickstart",
  "version",
  "get machines",
  "describe cluster quickstart",
  "kubeconfig quickstart",
  "doctor",
  "orphans",
  "move --to-state elsewhere",
  "install --crds-only",
  "takeover --dry-run",
  "run",
];
const READ_A_FILE = ["generate cluster a --from pipe", "cloud-config render -f pipe"];
const WAIT_FOR_NOTHING = ["providers", "explain", "completion", "help"];

/** By the signal itself, or with a message: never with a stack trace, and never as a success. */
async function expectInterrupted(command) {
  const { code, stderr } = await command.kill("SIGINT");
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(code === null || (code === 1 && stderr.includes("interrupted")), `exit ${code}: ${stderr}`).toBe(true);
}

test("no command is left out below", async () => {
  const { stdout } = await newUser().ironherd("--help");
  const offered = [...stdout.split("Commands:")[1].matchAll(/^ {2}([\w-]+)/gm)].map(([, name]) => name);
  const covered = [...ASK_A_SERVER, ...READ_A_FILE, ...WAIT_FOR_NOTHING].map((line) => line.split(" ")[0]);
  expect(covered.sort()).toEqual(offered.sort());
});

// Shorter than the 65 seconds after which an unanswered request ends by itself.
describe("ends a command that waits for ever", { timeout: 50_000 }, () => {
  test.for(ASK_A_SERVER)("%s", async (line) => {
    const user = newUser({ flags: ["--provider", "simulated"] });
    quickstartOf(user);
    const { server, kubeconfig } = await standInFor(user, () => {});
    const command = user.start([...line.split(" "), "--kubeconfig", kubeconfig]);
    await Promise.race([once(server, "request"), command.ended]);
    await expectInterrupted(command);
  });

  test.for(READ_A_FILE)("%s", async (line) => {
    const user = newUser();
    execFileSync("mkfifo", [join(user.home, "pipe")]);
    const command = user.start(line.split(" "));
    // Opening one end of a pipe waits for the other.
    const pipe = await open(join(user.home, "pipe"), "w");
    onTestFinished(() => pipe.close());
    await expectInterrupted(command);
  });
});

test("in the middle of their work, up, scale, rollout, move and delete are finished by running them again", async () => {
  const user = newUser();
  const quickstart = quickstartOf(user, { workers: 10 });
  const [here, there] = await Promise.all(
    ["here", "there"].map((name) => openEmbeddedStore(join(user.home, name, "ironherd.db"))),
  );
  onTestFinished(() => Promise.all([here.close(), there.close()]));
  const machinesIn = async (store) => (await store.list(Machine)).items;
  const pool = { namespace: "default", name: "quickstart-workers" };

  /** An unfinished hook or a missing Secret keeps each command from ending before it is interrupted. */
  async function interrupted(line, hasBegun, mend) {
    const command = user.start(line.split(" "));
    await expect.poll(() => hasBegun(command.output.stderr)).toBeTruthy();
    await expectInterrupted(command);
    await mend();
    await user.ironherd(...line.split(" "));
  }
  async function annotate(store, type, name, key, value) {
    await store.patch(type, { ...pool, name }, { metadata: { annotations: { [key]: value } } });
  }
  async function withHook(store, line, key = "pre-drain.delete.hook.machine.cluster.x-k8s.io/test") {
    const names = (await machinesIn(store)).map(({ metadata }) => metadata.name);
    const setAll = (value) => Promise.all(names.map((name) => annotate(store, Machine, name, key, value)));
    await setAll("");
    await interrupted(
      line,
      (stderr) => stderr.includes(key),
      () => setAll(null),
    );
  }

  const secret = /apiVersion: v1\nkind: Secret.*?---\n/s;
  user.save("a.yaml", quickstart.text.replace(secret, ""));
  await interrupted(
    "up -f a.yaml --state here",
    (stderr) => /^(?!warning).*The Secret quickstart-bootstrap does not exist/m.test(stderr),
    () => user.save("a.yaml", quickstart.text),
  );
  await withHook(here, `scale ${WORKERS} --replicas 2 --state here`);
  await here.patch(MachineDeployment, pool, { spec: { template: { spec: { version: "v1.35.0" } } } });
  await withHook(here, `rollout status ${WORKERS} --state here`);
  await withHook(here, "move --state here --to-state there", "clusterctl.cluster.x-k8s.io/block-move");
  expect(await quickstart.instances()).toEqual(providerIDsOf(await machinesIn(there)));
  await withHook(there, "delete cluster quickstart --yes --state there");
  expect([await quickstart.instances(), await quickstart.launches()]).toEqual([[], 13]);
});
