import { labFolder } from "../folders.ts";
import { messageOf } from "../message-of.ts";
import { remedyFor, services, type Service, type ServiceName } from "./catalog.ts";
import { install } from "./install.ts";
import { missingPrograms } from "./locate.ts";

export interface UnavailableService {
  service: ServiceName;
  reason: string;
  remedy: string;
}

export interface EnsureOptions {
  wanted?: Service[];
  lab?: string;
  /** Called before each install, which can take minutes. */
  onInstall?: (service: ServiceName) => void;
}

/** Installs each service that is missing, and resolves with those that could not be had. */
export async function ensureServices(options: EnsureOptions = {}): Promise<UnavailableService[]> {
  const { wanted = Object.values(services), lab = labFolder, onInstall } = options;
  const unavailable: UnavailableService[] = [];
  for (const service of wanted) {
    if (missingPrograms(service, lab).length === 0 || service.obstacle?.()) continue;
    onInstall?.(service.name);
    try {
      await install(service, lab);
    } catch (error) {
      unavailable.push({ service: service.name, reason: messageOf(error), remedy: remedyFor(service) });
    }
  }
  return unavailable;
}
