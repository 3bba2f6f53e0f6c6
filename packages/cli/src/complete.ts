import type { Command, Option } from "commander";

async function kindNames(scalableOnly: boolean): Promise<string[]> {
  const { loadRegistry } = await import("./context.ts");
  const { kinds } = await loadRegistry({}, "embedded");
  return kinds.filter(({ scalable }) => scalable ?? !scalableOnly).map(({ plural }) => plural);
}

/** Returns completions for the last word, or none where the shell should offer files. It opens no store. */
export async function complete(program: Command, words: readonly string[]): Promise<string[]> {
  let command = program;
  let awaiting: Option | undefined;
  let position = 0;
  const options = () => [...new Set([...command.options, ...program.options])].filter(({ hidden }) => !hidden);
  for (const word of words.slice(0, -1)) {
    const subcommand = command.commands.find((candidate) => candidate.name() === word);
    if (awaiting) awaiting = undefined;
    else if (word.startsWith("-"))
      awaiting = options().find((one) => one.required && [one.long, one.short].includes(word));
    else if (subcommand) command = subcommand;
    else position++;
  }

  const last = words.at(-1) ?? "";
  const argument = command.registeredArguments[position];
  const candidates = async () => {
    if (awaiting) return awaiting.argChoices ?? [];
    if (last.startsWith("-")) return [...options().flatMap(({ long }) => long ?? []), "--help"];
    if (command.commands.length > 0)
      return command
        .createHelp()
        .visibleCommands(command)
        .map((one) => one.name());
    return (
      argument?.argChoices ?? (argument?.name().startsWith("kind") ? kindNames(argument.name() === "kind/name") : [])
    );
  };
  return (await candidates()).filter((candidate) => candidate.startsWith(last)).toSorted();
}
