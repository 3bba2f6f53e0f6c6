import { spawn } from "node:child_process";
import { basename } from "node:path";
import { whenThisProcessDies } from "./watchdog.ts";

const START_TIMEOUT_MS = 120_000;
const KEPT_LOG_CHARACTERS = 8_000;

export interface DaemonSpec {
  program: string;
  args: string[];
  env?: Record<string, string>;
  /** What the program logs once it is up. Probing its port instead could reach whoever else took it. */
  ready: RegExp;
}

export interface Daemon {
  /** The log text that matched `ready`. */
  announcement: string;
  stop(): Promise<void>;
}

/** Starts a server that cannot outlive this process. A failure to start carries the end of its log. */
export async function startDaemon({ program, args, env, ready }: DaemonSpec): Promise<Daemon> {
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  if (child.pid !== undefined) child.once("exit", whenThisProcessDies("kill", "-9", String(child.pid)));
  const closed = new Promise((resolve) => child.once("close", resolve));
  const stop = async () => {
    // The data is disposable, and a graceful API server would wait for its watchers.
    child.kill("SIGKILL");
    await closed;
  };

  let log = "";
  let timer: NodeJS.Timeout | undefined;
  const announced = new Promise<string>((resolve, reject) => {
    const fail = (why: string) => reject(new Error(`${basename(program)} ${why}\n${log}`));
    const read = (chunk: string) => {
      const match = ready.exec(log + chunk);
      if (match) resolve(match[0]);
      log = (log + chunk).slice(-KEPT_LOG_CHARACTERS);
    };
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", read);
    child.on("error", reject).once("close", (code, signal) => fail(`exited (${code ?? signal})`));
    timer = setTimeout(fail, START_TIMEOUT_MS, `was not ready after ${START_TIMEOUT_MS} ms`);
  });

  try {
    return { announcement: await announced, stop };
  } catch (error) {
    await stop();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}
