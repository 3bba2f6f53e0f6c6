import { existsSync } from "node:fs";
import { join, resolve } from "node:path";

export const repositoryFolder = resolve(import.meta.dirname, "../..");

/** Where services are installed. Git ignores it. */
export const labFolder = join(repositoryFolder, ".lab");

/** The optional folder of upstream material beside the repository. */
export function sharedFolder(): string | undefined {
  const folder = resolve(repositoryFolder, "../shared");
  return existsSync(folder) ? folder : undefined;
}
