// What the simulated machines and pools have in common.

import { join, resolve } from "node:path";
import type { ContractObject } from "../../api/contract.ts";
import { digest, valueAt } from "../../api/json.ts";
import type { Node } from "../../api/kinds/builtin.ts";
import type { Draft } from "../../api/object.ts";
import { identityOf } from "../../reconciler/identity.ts";
import type { ProviderEnvironment } from "../../sdk/context.ts";
import type { Instance } from "../../sdk/machine.ts";
import { SimulatedInstance } from "./cloud.ts";

export const TIMING = { settleMs: 0, pollMs: 100 };
export const ID_PREFIX = "simulated:///";

export interface Place {
  directory: string;
  network: string;
}

export function directoryOf(cluster: ContractObject | undefined, host: ProviderEnvironment): string {
  const declared = valueAt(cluster, ["spec", "directory"]);
  return typeof declared === "string" ? resolve(declared) : join(host.stateDirectory, "simulated-cloud");
}

export const placeOf = (cluster: ContractObject | undefined, host: ProviderEnvironment): Place => ({
  directory: directoryOf(cluster, host),
  network: (cluster && identityOf(cluster)) ?? "shared",
});

export const instanceOf = ({ metadata, spec }: SimulatedInstance): Instance => ({
  providerID: ID_PREFIX + metadata.name,
  identity: spec.pool ?? metadata.name,
  state: "running",
  failureDomain: spec.zone,
  addresses: [{ type: "InternalIP", address: spec.address }],
});

export const nodeOf = (name: string, identity: string): Draft<Node> => ({
  metadata: { name },
  spec: { providerID: ID_PREFIX + identity },
  status: { conditions: [{ type: "Ready", status: "True", reason: "Simulated" }] },
});

export function isIntercepted({ intercept }: ProviderEnvironment, action: string, detail: string): boolean {
  intercept?.({ action, detail });
  return intercept !== undefined;
}

export const addressFor = (name: string) => `10.${Buffer.from(digest(name, 6), "hex").join(".")}`;
