import { accessSync, constants, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { labFolder } from "../folders.ts";
import { remedyFor, services, type Service, type ServiceName } from "./catalog.ts";

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export function findOnPath(program: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, program)).find(isExecutable);
}

/** An installed service comes first: its programs match each other, which a stray kubectl may not. */
function find(service: Service, program: string, lab: string): string | undefined {
  const installed = join(lab, service.name, "bin", program);
  return isExecutable(installed) ? installed : findOnPath(program);
}

export function missingPrograms(service: Service, lab = labFolder): string[] {
  return service.programs.filter((program) => !find(service, program, lab));
}

export function programPath(name: ServiceName, program: string): string {
  const path = find(services[name], program, labFolder);
  if (!path) throw new Error(`${program} was not found. ${remedyFor(services[name])}`);
  return path;
}
