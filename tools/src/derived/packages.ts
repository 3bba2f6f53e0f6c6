import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { repositoryFolder } from "../folders.ts";

export interface Package {
  folder: string;
  manifest: {
    name: string;
    version: string;
    exports: Record<string, string>;
    dependencies?: Record<string, string>;
    peerDependencies?: Record<string, string>;
  };
}

const manifestIn = (folder: string) =>
  JSON.parse(readFileSync(join(folder, "package.json"), "utf8")) as Package["manifest"];

export const publishedPackages = (): Package[] =>
  readdirSync(join(repositoryFolder, "packages"))
    .toSorted()
    .map((name) => join(repositoryFolder, "packages", name))
    .map((folder) => ({ folder, manifest: manifestIn(folder) }));

/** `npm install git+URL` installs the root alone: it links the packages inside it, and does not read what they need. */
export function rootManifest(packages: readonly Package[]): string {
  const needed = packages.flatMap(({ manifest }) =>
    Object.entries({ ...manifest.peerDependencies, ...manifest.dependencies }),
  );
  const own = packages.map(
    ({ folder, manifest }) => [manifest.name, `./${relative(repositoryFolder, folder)}`] as const,
  );
  const dependencies = Object.fromEntries(
    [...new Map([...needed, ...own])].toSorted(([a], [b]) => a.localeCompare(b, "en")),
  );
  return `${JSON.stringify({ ...manifestIn(repositoryFolder), dependencies }, undefined, 2)}\n`;
}
