import { spawn } from "node:child_process";

/**
 * Runs `command` when this process dies, unless the returned function is called first.
 *
 * Exit handlers miss SIGKILL and crashes. The kernel closes a pipe whatever the cause, so a shell waits on
 * one, in a session of its own where Ctrl-C cannot reach it.
 */
export function whenThisProcessDies(...command: string[]): () => void {
  const watchdog = spawn("/bin/sh", ["-c", 'read _; "$@"', "watchdog", ...command], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  watchdog.unref();
  return () => void watchdog.kill("SIGKILL");
}
