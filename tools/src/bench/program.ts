// Runs a program, and reads what it costs from the kernel, not from the program.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { repositoryFolder } from "../folders.ts";
import { whenThisProcessDies } from "../process/watchdog.ts";

export const CLI = join(repositoryFolder, "packages/cli/bin/ironherd.js");

export interface Cost {
  seconds: number;
  cpuSeconds: number;
  peakMiB: number;
}

const TICKS_PER_SECOND = 100;
const SAMPLE_MS = 20;

function sample(pid: number | undefined): Omit<Cost, "seconds"> | undefined {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").replace(/.*\) /, "").split(" ");
    const [, kiB] = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8")) ?? [];
    return kiB
      ? { cpuSeconds: (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND, peakMiB: Number(kiB) / 1_024 }
      : undefined;
  } catch {
    return undefined;
  }
}

export const secondsSince = (start: number) => (performance.now() - start) / 1_000;

export function launch([program = "", ...args]: string[], home: string, env: Record<string, string> = {}) {
  const startedAt = performance.now();
  const child = spawn(program, args, {
    cwd: home,
    env: { PATH: process.env.PATH, HOME: home, AWS_EC2_METADATA_DISABLED: "true", ...env },
    stdio: ["ignore", "ignore", "pipe"],
  });
  child.once("exit", whenThisProcessDies("kill", "-9", String(child.pid)));
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (log = (log + text).slice(-20_000)));
  let latest = { cpuSeconds: 0, peakMiB: 0 };
  const cost = (): Cost => ({ ...(latest = sample(child.pid) ?? latest), seconds: secondsSince(startedAt) });
  const sampler = setInterval(cost, SAMPLE_MS);
  const ended = once(child, "close").then(() => (clearInterval(sampler), cost()));
  return {
    cost,
    /** Resolves once it has used under a tenth of a core for three seconds. */
    async rest(): Promise<Cost> {
      for (let before = -Infinity; cost().cpuSeconds - before > 0.3; await pause(3_000)) before = cost().cpuSeconds;
      return cost();
    },
    log: () => log,
    stop: () => (child.kill("SIGTERM"), ended),
    async finish(): Promise<Cost> {
      const result = await ended;
      if (child.exitCode !== 0) throw new Error(`${[program, ...args].join(" ")} failed:\n${log.slice(-2_000)}`);
      return result;
    },
  };
}

const { BENCH_PROFILES } = process.env;
const PROFILING = BENCH_PROFILES ? ["--cpu-prof", `--cpu-prof-dir=${resolve(BENCH_PROFILES)}`] : [];

export const ironherd = (args: string[], home: string, env?: Record<string, string>) =>
  launch([process.execPath, ...PROFILING, CLI, ...args], home, env);
