// Watching, diagrams, completion, colour and the config file, on the embedded store.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { renderMermaid } from "../../../packages/cli/src/output/mermaid.ts";
import { CLI, newUser } from "../support/user.ts";

const QUICKSTART = join(repositoryFolder, "examples/quickstart.yaml");

test("get --watch prints each change once, and describe draws a diagram", async () => {
  const user = newUser();
  await user.ironherd("up", "-f", QUICKSTART);
  const watching = user.start(["get", "md", "--watch"]);
  await expect.poll(() => watching.output.stdout).toMatch(/^NAME .*\nquickstart-workers .* Running .*\n$/);
  const { stdout: diagram } = await user.ironherd("describe", "cluster", "quickstart", "-o", "mermaid");
  expect(diagram).toMatch(
    /^flowchart LR\n {2}n0\["Cluster\/quickstart<br>Provisioned"\]:::ready\n[^]*n3 --> n6\["Machine\//,
  );

  await user.ironherd("delete", "md", "quickstart-workers", "--yes");
  await expect.poll(() => watching.output.stdout).toMatch(/\(deleted\)\n$/);
  const { code, stdout } = await watching.kill("SIGINT");
  expect([code, stdout.match(/NAME/g).length]).toEqual([0, 1]);
});

test("a cloud's words stay text in a diagram", () => {
  const reason = 'x"]\n click n0 "http://evil" <img>';
  expect(
    renderMermaid({ kind: "Cluster", name: "a", state: "waiting", summary: "", reason, children: [] }).split("\n")[1],
  ).toBe('  n0["Cluster/a<br>x#34;]  click n0 #34;http://evil#34; #60;img#62;"]:::waiting');
});

test("bash completes commands, flags, choices and kinds", async () => {
  const user = newUser();
  const { stdout: script } = await user.ironherd("completion", "bash");
  const offers = (...words) => {
    const program = `ironherd() { "$NODE" "$CLI" "$@"; }\n${script}\nCOMP_WORDS=(ironherd "$@") COMP_CWORD=$#\n_ironherd\necho "\${COMPREPLY[@]}"`;
    const env = { ...user.environment, NODE: process.execPath, CLI };
    return execFileSync("bash", ["-c", program, "bash", ...words], { env, encoding: "utf8" }).trim();
  };
  expect([
    offers("d"),
    offers("generate", ""),
    offers("up", "--wait"),
    offers("up", "--wait-for", ""),
    offers("up", "-f", ""),
    offers("-n", "x", "scale", "node"),
  ]).toEqual([
    "delete describe doctor",
    "cluster help hosted-cluster provider",
    "--wait-for",
    "provisioned ready",
    "",
    "nodepools",
  ]);
});

test("a terminal gets colour, unless NO_COLOR is set", async () => {
  const user = newUser();
  await user.ironherd("up", "-f", QUICKSTART, "--no-wait");
  const onTerminal = (more) => {
    const env = { ...user.environment, TERM: "xterm-256color", NODE: process.execPath, CLI, ...more };
    const spawn =
      'import os, pty; pty.spawn([os.environ["NODE"], os.environ["CLI"], "describe", "cluster", "quickstart"])';
    return execFileSync("python3", ["-c", spawn], { env, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
  };
  expect(
    [onTerminal({}), onTerminal({ NO_COLOR: "1" })].map((text) => [
      text.includes("Cluster/quickstart"),
      text.includes("\u001B["),
    ]),
  ).toEqual([
    [true, true],
    [true, false],
  ]);
});

test("a config file chooses providers, and its mistakes are named", async () => {
  const user = newUser();
  const names = async (text) => {
    const { stdout, stderr } = await user.run(["providers", "-o", "json", "--config", user.save("config.yaml", text)]);
    return (
      stderr ||
      JSON.parse(stdout)
        .map(({ name }) => name)
        .join()
    );
  };
  expect(await names("\uFEFFproviders: [cloud-config]\r\nwithoutProviders: [aws, baremetal, openstack]\r\n")).toBe(
    "kubeadm,simulated,cloud-config",
  );
  expect(await names("provider: [x]")).toContain("only the keys providers and withoutProviders");
  expect(await names("providers: [ironherd-provider-none]")).toContain('run "npm install ironherd-provider-none"');
});
