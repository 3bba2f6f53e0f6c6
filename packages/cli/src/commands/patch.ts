import { fromJsonPatch, isFields, readSources } from "@ironherd/core/engine";
import { InputError } from "@ironherd/core/provider";
import { changeObject, type ChangeOptions, noteIdleStore, parseEdit } from "../changing.ts";
import { CommandContext } from "../context.ts";

interface Options extends ChangeOptions {
  patch?: string;
  patchFile?: string;
  type: "merge" | "json";
}

async function readPatch({ patch, patchFile }: Options): Promise<unknown> {
  const text = patchFile === undefined ? patch : (await readSources([patchFile]))[0]?.text;
  if (text === undefined) throw new InputError("give the patch with -p, or with --patch-file");
  const parsed = parseEdit(text, "the patch");
  if (parsed === undefined || parsed === null) throw new InputError("the patch is empty");
  return parsed;
}

export default async function run(options: Options, first: string, second?: string): Promise<void> {
  const given = await readPatch(options);
  await CommandContext.with(options, async (context) => {
    const target = await context.find(first, second);
    const patch = options.type === "json" ? fromJsonPatch(target.object, given) : given;
    if (!isFields(patch))
      throw new InputError("a merge patch must be a mapping; for a list of operations, add --type json");
    await changeObject(context, options, target, patch, { done: "patched", unchanged: "patched (no change)" });
    if (!options.dryRun) await noteIdleStore(context);
  });
}
