import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, resolve as resolvePath } from "node:path";
import { pathToFileURL } from "node:url";
import { resolve as resolveModule } from "import-meta-resolve";
import { InputError, messageOf } from "../api/errors.ts";
import { isFields } from "../api/json.ts";
import type { Provider } from "../sdk/provider.ts";

export interface PluginSearch {
  /** The folder of the loading program. First-party providers installed beside it are loaded automatically. */
  beside: string;
  /** Packages, files or folders that the user named. Only these are looked for in the working directory. */
  named?: readonly string[];
  workingDirectory?: string;
  /** First-party providers to leave out, by their short names: where a Go provider has their kinds, say. */
  without?: readonly string[];
}

const SCOPE = "@ironherd";

const ancestors = (folder: string): string[] =>
  dirname(folder) === folder ? [folder] : [folder, ...ancestors(dirname(folder))];

const installedBeside = (folder: string) =>
  ancestors(folder)
    .map((ancestor) => join(ancestor, "node_modules", SCOPE))
    .flatMap((scope) => (existsSync(scope) ? readdirSync(scope) : []))
    .filter((name) => name.startsWith("provider-"))
    .map((name) => `${SCOPE}/${name}`)
    .toSorted();

const resolveFrom = (folder: string, specifier: string) =>
  resolveModule(specifier, pathToFileURL(join(folder, "package.json")).href);

function entryOfPath(path: string): string {
  if (!statSync(path).isDirectory()) return pathToFileURL(path).href;
  const manifest = JSON.parse(readFileSync(join(path, "package.json"), "utf8")) as Record<string, string | undefined>;
  return resolveFrom(path, manifest.exports && manifest.name ? manifest.name : `./${manifest.main ?? "index.js"}`);
}

function entryOfNamed(name: string, { beside, workingDirectory = process.cwd() }: PluginSearch): string {
  if (name.startsWith(".") || isAbsolute(name)) return entryOfPath(resolvePath(workingDirectory, name));
  const firstParty = `${SCOPE}/provider-${name}`;
  if (installedBeside(beside).includes(firstParty)) return resolveFrom(beside, firstParty);
  for (const folder of [beside, workingDirectory]) {
    try {
      return resolveFrom(folder, name);
    } catch {
      // Not installed in this folder.
    }
  }
  throw new Error(`no such package is installed beside Ironherd or in ${workingDirectory}: run "npm install ${name}"`);
}

async function load(name: string, entry: () => string): Promise<Provider> {
  try {
    const { default: provider } = (await import(entry())) as { default?: unknown };
    if (isFields(provider) && "contractVersion" in provider) return provider as unknown as Provider;
    throw new Error("its default export is not the result of defineProvider()");
  } catch (error) {
    throw new InputError(`cannot load the provider ${name}: ${messageOf(error)}`, { cause: error });
  }
}

export async function loadProviders(search: PluginSearch): Promise<Provider[]> {
  const { beside, named = [], without = [] } = search;
  const installed = installedBeside(beside);
  const unwanted = without.map((name) => `${SCOPE}/provider-${name}`);
  const unknown = without.find((_, index) => !installed.includes(unwanted[index]!));
  if (unknown) throw new InputError(`there is no provider ${unknown} to leave out`);
  const providers = await Promise.all([
    ...installed.filter((name) => !unwanted.includes(name)).map((name) => load(name, () => resolveFrom(beside, name))),
    ...named.map((name) => load(name, () => entryOfNamed(name, search))),
  ]);
  return [...new Set(providers)];
}
