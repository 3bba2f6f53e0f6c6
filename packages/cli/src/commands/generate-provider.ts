// The skeleton is the tutorial's provider under another name, so that one set of tests keeps both working.

import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { InputError } from "@ironherd/core/provider";
import { note } from "../output/data.ts";

const SKELETON = join(import.meta.dirname, "..", "skeleton");

export default async function generateProvider({ directory }: { directory?: string }, name: string): Promise<void> {
  if (!/^[a-z][a-z0-9]*(-[a-z0-9]+)*$/.test(name) || name.length > 40)
    throw new InputError(
      'a provider\'s name must be at most 40 lower-case letters, digits and "-", beginning with a letter',
    );
  const target = resolve(directory ?? `ironherd-provider-${name}`);
  if (existsSync(target) && (await readdir(target)).length > 0)
    throw new InputError(`${target} is not empty: choose another folder with --directory`);

  const words = name.split("-");
  const spellings: Record<string, string> = {
    acme: name,
    Acme: words.map((word) => word[0]!.toUpperCase() + word.slice(1)).join(""),
    ACME: words.join("_").toUpperCase(),
  };
  const { version } = createRequire(import.meta.url)("@ironherd/core/package.json") as { version: string };
  const entries = await readdir(SKELETON, { recursive: true, withFileTypes: true });
  for (const entry of entries.filter((one) => one.isFile())) {
    const source = join(entry.parentPath, entry.name);
    const path = join(target, relative(SKELETON, source).replace(/\.template$/, ""));
    const text = (await readFile(source, "utf8")).replaceAll(/acme/gi, (word) => spellings[word] ?? word);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text.replaceAll('">=0.0.0"', `">=${version}"`));
  }
  await writeFile(join(target, ".gitignore"), "node_modules/\ndist/\n");
  note(`Wrote ${target}. In it, run "npm install" and "npm test"; then put your cloud's calls into src/api.ts.`);
}
