import { formatFinding, type Prepared, prepareManifests, readSources, substitute } from "@ironherd/core/engine";
import type { GlobalOptions, CommandContext } from "./context.ts";
import { note } from "./output/data.ts";

export interface InputOptions extends GlobalOptions {
  filename: string[];
  substitute?: boolean;
}

/** Reads and checks the manifests that a command was given, and prints the warnings. */
export async function readInput(
  context: CommandContext,
  options: InputOptions,
  { readOnly = false } = {},
): Promise<Prepared> {
  const read = await readSources(options.filename);
  const sources = options.substitute ? substitute(read, process.env) : read;
  const prepared = await prepareManifests(sources, { ...context.engine, namespace: options.namespace, readOnly });
  for (const warning of prepared.warnings) note(`warning: ${formatFinding(warning)}`);
  return prepared;
}
