import { createInterface } from "node:readline/promises";
import { InputError } from "@ironherd/core/provider";

export const canAsk = () => process.stdin.isTTY && process.stderr.isTTY;

/** Returns only if the user agrees. */
export async function confirm(question: string): Promise<void> {
  if (!canAsk()) throw new InputError(`${question} There is no terminal to ask on: pass --yes`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const ended = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([terminal.question(`${question} [y/N] `).catch(() => ""), ended]);
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error("cancelled; nothing was changed");
}
