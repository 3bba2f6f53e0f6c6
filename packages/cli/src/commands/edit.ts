import { spawnSync } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isFields, mergePatchBetween, readSources } from "@ironherd/core/engine";
import { InputError, withoutNulls } from "@ironherd/core/provider";
import { changeObject, type ChangeOptions, noteIdleStore, parseEdit } from "../changing.ts";
import { CommandContext } from "../context.ts";
import { formatData, note } from "../output/data.ts";

/** Through the shell, since the variable may hold flags, as in `code --wait`. */
function runEditor(file: string): void {
  const editor = process.env.KUBE_EDITOR || process.env.EDITOR || "vi";
  const { status } = spawnSync("sh", ["-c", `${editor} "$1"`, "sh", file], { stdio: "inherit" });
  if (status !== 0) throw new Error(`the editor ${editor} has failed`);
}

export default async function edit(options: ChangeOptions, first: string, second?: string): Promise<void> {
  await CommandContext.with(options, async (context) => {
    const { object } = await context.find(first, second);
    const folder = await mkdtemp(join(tmpdir(), "ironherd-edit-"));
    const [file, original] = [join(folder, "object.yaml"), `${await formatData(object, "yaml")}\n`];
    await writeFile(file, original, { mode: 0o600 });
    try {
      runEditor(file);
      const edited = parseEdit((await readSources([file]))[0]!.text, "the edited file");
      // Only what the user changed is sent, so that the controllers' writes meanwhile are kept.
      const patch = edited ? mergePatchBetween(object, withoutNulls(edited)) : undefined;
      if (patch === undefined) note("Edit cancelled, no changes made.");
      else if (!isFields(patch)) throw new InputError("the edited file must hold one object");
      else {
        await changeObject(context, options, await context.find(first, second), patch, {
          done: "edited",
          unchanged: "skipped",
        });
        await noteIdleStore(context);
      }
    } catch (error) {
      note(`Your edit is kept in ${file}`);
      throw error;
    }
    await rm(folder, { recursive: true });
  });
}
