import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { repositoryFolder, whenThisProcessDies } from "@ironherd/tools";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { Canaries } from "./canaries.ts";

export const CLI = join(repositoryFolder, "packages/cli/bin/ironherd.js");

export const toYaml = (objects) =>
  objects.map((object) => stringify(object, { version: "1.1", aliasDuplicateObjects: false })).join("---\n");

/**
 * Someone with the built CLI, an empty home folder and none of the real user's settings.
 * What they start and write ends with the test, which fails if a secret has leaked.
 */
export function newUser({ env = {}, flags = [] as string[] } = {}) {
  const home = mkdtempSync(join(tmpdir(), "ironherd-user-"));
  const started = [];
  const canaries = new Canaries();
  const environment = { PATH: process.env.PATH, HOME: home, AWS_EC2_METADATA_DISABLED: "true", ...env };
  const leaks = async () => (started.length > 0 ? canaries.leaks(home, started) : []);
  onTestFinished(async () => {
    await Promise.all(started.map((command) => command.kill()));
    const found = await leaks().finally(() => rmSync(home, { recursive: true, force: true }));
    if (found.length > 0) throw new Error(`A secret has leaked into\n${found.join("\n")}`);
  });

  function start(args: string[], options: { input?: string; env?: object } = {}) {
    for (const [name, value] of Object.entries({ ...environment, ...options.env }))
      if (!/^(PATH|HOME)$/.test(name)) canaries.learnValue(name, String(value));
    canaries.learnFile(options.input ?? "");
    const child = spawn(process.execPath, [CLI, ...args, ...flags], {
      cwd: home,
      env: { ...environment, ...options.env },
    });
    child.once("exit", whenThisProcessDies("kill", "-9", String(child.pid)));
    child.stdin.on("error", () => {}).end(options.input);
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const)
      child[stream].setEncoding("utf8").on("data", (text) => (output[stream] += text));
    const ended = once(child, "close").then(([code]) => ({ code, ...output }));
    const command = {
      args,
      output,
      ended,
      pid: child.pid,
      kill: (signal: NodeJS.Signals = "SIGKILL") => (child.kill(signal), ended),
    };
    started.push(command);
    return command;
  }

  const run = (...args: Parameters<typeof start>) => start(...args).ended;

  /** Fails the test unless the command succeeds. */
  async function ironherd(...args: string[]) {
    const result = await run(args);
    if (result.code !== 0)
      throw new Error(`ironherd ${args.join(" ")} exited ${result.code}\n${result.stderr.slice(-3_000)}`);
    return result;
  }

  return {
    home,
    environment,
    start,
    run,
    ironherd,
    list: async (kind: string, ...more: string[]) =>
      JSON.parse((await ironherd("get", kind, "-o", "json", ...more)).stdout).items,
    /** Saves text, or objects as YAML, and returns the file's path. */
    save(name: string, content: string | Buffer | object[]) {
      const saved = Array.isArray(content) ? toYaml(content) : content;
      writeFileSync(join(home, name), saved);
      if (saved.length < 2 ** 20) canaries.learnFile(saved.toString());
      return join(home, name);
    },
  };
}
