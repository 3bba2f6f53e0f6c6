import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Command } from "commander";
import { repositoryFolder } from "../folders.ts";

/** The built CLI's commands and flags, with nothing run. */
export async function cliGrammar(): Promise<Command> {
  const file = pathToFileURL(join(repositoryFolder, "packages/cli/dist/program.js")).href;
  return ((await import(file)) as { createProgram: () => Command }).createProgram();
}

function linesOf(command: Command, path: string): string[] {
  const choices = (of: { argChoices?: string[] }) => (of.argChoices ? ` (${of.argChoices.join("|")})` : "");
  const usage = command.registeredArguments.map(
    (one) => ` ${one.required ? `<${one.name()}>` : `[${one.name()}]`}${choices(one)}`,
  );
  return [
    path + usage.join(""),
    ...command.options.map(
      (one) =>
        `  ${one.flags}${choices(one)}${one.mandatory ? " required" : ""}${one.defaultValue === undefined ? "" : ` = ${String(one.defaultValue)}`}`,
    ),
    ...command.commands.flatMap((inner) => linesOf(inner, `${path} ${inner.name()}`)),
  ];
}

export const cliReport = async () => `${linesOf(await cliGrammar(), "ironherd").join("\n")}\n`;
