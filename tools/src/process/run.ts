import { spawn } from "node:child_process";
import { once } from "node:events";
import { basename } from "node:path";
import { text } from "node:stream/consumers";

/** Runs a program to its end. Resolves with its stdout, or rejects with its stderr. */
export async function run(program: string, args: string[], input?: string): Promise<string> {
  const child = spawn(program, args);
  // A program may exit without reading its input; its exit status tells the story.
  child.stdin.on("error", () => {}).end(input);
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  if (child.exitCode === 0) return stdout;
  const status = child.exitCode ?? child.signalCode;
  throw new Error(`${basename(program)} failed (${status}): ${(stderr || stdout).trim()}`);
}
