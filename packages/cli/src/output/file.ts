import { writeFile } from "node:fs/promises";
import { InputError, messageOf } from "@ironherd/core/provider";
import { note } from "./data.ts";

/** To standard output, or to a file that only its owner can read, as manifests hold Secrets. */
export async function emit(text: string, path: string | undefined): Promise<void> {
  const content = text.replace(/\n?$/, "\n");
  if (path === undefined) return void process.stdout.write(content);
  await writeFile(path, content, { mode: 0o600 }).catch((error: unknown) => {
    throw new InputError(`cannot write ${path}: ${messageOf(error)}`);
  });
  note(`Wrote ${path}`);
}
