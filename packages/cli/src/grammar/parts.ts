import { type Command, InvalidArgumentError, Option } from "commander";

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

export interface Address {
  /** Absent for all of this machine's. */
  host?: string;
  port: number;
}

export function address(text: string): Address {
  const [, host, port] = /^\[?(.*?)\]?:(\d{1,5})$/.exec(text) ?? [];
  if (!port || Number(port) > 65_535)
    throw new InvalidArgumentError("It must be HOST:PORT, or :PORT for every address.");
  return { host: host || undefined, port: Number(port) };
}

export const repeatable = (value: string, earlier: string[] = []) => [...earlier, value];

/** Commander calls an action with the arguments, the command's own options and the command. */
export const running =
  (load: () => Promise<{ default: (options: never, ...args: never[]) => Promise<void> }>) =>
  async (...given: unknown[]) => {
    const command = given.at(-1) as Command;
    await (await load()).default(command.optsWithGlobals<never>(), ...(command.processedArgs as never[]));
  };

export const waiting = (command: Command) =>
  command
    .option("--no-wait", "return once the change is stored")
    .option("--timeout <duration>", "how long to wait; 0 for ever", "10m");

export const reading = (command: Command) =>
  command
    .requiredOption("-f, --filename <path...>", "files, folders, or - for standard input")
    .option("--substitute", "replace ${VAR} with values from the environment");

export const mayRead = (command: Command) =>
  command
    .option("-f, --filename <path...>", "files, folders, or - for standard input")
    .option("--substitute", "replace ${VAR} with values from the environment");

export const waitFor = (unlessSet: string) =>
  new Option("--wait-for <stage>", "provisioned: every Machine has its provider ID; ready: every Node is Ready")
    .choices(["provisioned", "ready"])
    .default(unlessSet);

export const examples = (...lines: string[]) => `\nExamples:\n${lines.map((line) => `  ironherd ${line}`).join("\n")}`;
