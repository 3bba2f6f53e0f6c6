// What the manager's operator decides, and no tenant can.

import { type Environment, ProviderError } from "@ironherd/core/provider";
import { DRIVERS } from "./api/names.ts";

export interface DataAddress {
  host: string;
  port: number;
  /** How hosts and BMCs reach it, without a last slash. Absent where that is the address itself. */
  url?: string;
}

const invalid = (message: string) => new ProviderError("InvalidSpec", `The manager's ${message}`);

/** For hosts that do not say. Undefined leaves it to whether Metal3's operator is found. */
export function defaultDriver({ IRONHERD_BAREMETAL_DRIVER: driver }: Environment): string | undefined {
  if (driver && !DRIVERS.includes(driver)) throw invalid(`IRONHERD_BAREMETAL_DRIVER must be ${DRIVERS.join(" or ")}`);
  return driver || undefined;
}

/** Undefined where the site delivers the data, and nothing is to listen. */
export function dataAddress(env: Environment): DataAddress | undefined {
  const { IRONHERD_BAREMETAL_DATA_LISTEN: listen, IRONHERD_BAREMETAL_DATA_URL: url } = env;
  if (!listen && !url) return undefined;
  const [, host, port] = /^([-.\w]+|\[[\da-f:]+\]):(\d+)$/i.exec(listen ?? "") ?? [];
  if (!host || Number(port) > 65_535)
    throw invalid("IRONHERD_BAREMETAL_DATA_LISTEN must be an address and a port, such as 10.0.0.2:6180");
  if (url && !(URL.canParse(url) && /^https?:/.test(url)))
    throw invalid("IRONHERD_BAREMETAL_DATA_URL must be an http or https URL");
  if (!url && ["0.0.0.0", "[::]"].includes(host))
    throw invalid(`IRONHERD_BAREMETAL_DATA_URL must say how hosts reach it, since it listens on ${host}`);
  return { host, port: Number(port), url: url?.replace(/\/+$/, "") || undefined };
}
