import {
  formatFinding,
  type Prepared,
  prepareManifests,
  type PrepareOptions,
  readSources,
  type Source,
  substitute,
} from "@ironherd/core/engine";
import type { CommandContext, GlobalOptions } from "./context.ts";
import { note } from "./output/data.ts";

export interface InputOptions extends GlobalOptions {
  filename: string[];
  substitute?: boolean;
}

export async function readFiles({
  filename,
  ...options
}: Pick<InputOptions, "filename" | "substitute">): Promise<Source[]> {
  const sources = await readSources(filename);
  return options.substitute ? substitute(sources, process.env) : sources;
}

/** Checks manifests, and prints the warnings. */
export async function checkInput(
  context: CommandContext,
  sources: readonly Source[],
  options: Pick<PrepareOptions, "namespace" | "readOnly">,
): Promise<Prepared> {
  const prepared = await prepareManifests(sources, { ...context.engine, ...options });
  for (const warning of prepared.warnings) note(`warning: ${formatFinding(warning)}`);
  return prepared;
}

export const readInput = async (context: CommandContext, options: InputOptions, { readOnly = false } = {}) =>
  checkInput(context, await readFiles(options), { namespace: options.namespace, readOnly });
