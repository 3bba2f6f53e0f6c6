// The skeleton is the tutorial's provider under another name, so that one set of tests keeps both working.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join, relative, resolve } from "node:path";
import { promisify } from "node:util";
import { InputError } from "@ironherd/core/provider";
import { note } from "../output/data.ts";
import { quoted } from "../output/next-steps.ts";

const SKELETON = join(import.meta.dirname, "..", "skeleton");

/** No registry has core, so the package gets a tarball of the one that this program runs on. */
async function vendorCore(target: string): Promise<void> {
  const core = dirname(createRequire(import.meta.url).resolve("@ironherd/core/package.json"));
  const [vendor, file] = [join(target, "vendor"), join(target, "package.json")];
  await mkdir(vendor);
  await promisify(execFile)(
    "npm",
    ["pack", core, "--ignore-scripts", "--workspaces=false", "--pack-destination", vendor],
    { cwd: target },
  );
  const manifest = JSON.parse(await readFile(file, "utf8")) as { devDependencies: Record<string, string> };
  manifest.devDependencies["@ironherd/core"] = `file:vendor/${(await readdir(vendor))[0]}`;
  await writeFile(file, `${JSON.stringify(manifest, undefined, 2)}\n`);
}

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
  const entries = await readdir(SKELETON, { recursive: true, withFileTypes: true });
  for (const entry of entries.filter((one) => one.isFile())) {
    const source = join(entry.parentPath, entry.name);
    const path = join(target, relative(SKELETON, source).replace(/\.template$/, ""));
    const text = (await readFile(source, "utf8")).replaceAll(/acme/gi, (word) => spellings[word] ?? word);
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
  }
  await writeFile(join(target, ".gitignore"), "node_modules/\ndist/\n.ironherd/\n");
  await vendorCore(target);
  const commands = [`cd ${quoted(relative(".", target) || ".")}`, "npm install", "npm test"];
  note([`Wrote ${target}. To build and test it:`, ...commands].join("\n  "));
  note("Its README.md shows how to bring up a cluster. Your cloud's calls go into src/api.ts.");
}
