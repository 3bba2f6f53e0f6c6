// Rejects two BareMetalHosts with one BMC address. Two machines could claim the server, or a spare host could power off
// a Node.

import { createdAt, type Index, type Client, ProviderError } from "@ironherd/core/provider";
import { BareMetalHost, type HostSpec } from "../api/host.ts";
import { parseBmcAddress } from "../bmc/address.ts";
import { belongsToOperator, phaseOf } from "./facts.ts";

function serverOf(host: BareMetalHost): string | undefined {
  const address = parseBmcAddress((host.spec as HostSpec | undefined)?.bmc?.address ?? "");
  if ("problem" in address) return undefined;
  if (address.protocol === "ipmi") return `${address.host}:${address.port}`.toLowerCase();
  return `${new URL(address.origin).host}${address.systemPath?.replace(/\/$/, "") ?? ""}`;
}

const byServer: Index<BareMetalHost> = (host) => [serverOf(host)];

const isOlder = (a: BareMetalHost, b: BareMetalHost) =>
  createdAt(a) === createdAt(b) ? a.metadata.name < b.metadata.name : createdAt(a) < createdAt(b);

/** The one that is in use keeps the server, and otherwise the older. */
export async function assertUniqueBmc(objects: Client, host: BareMetalHost): Promise<void> {
  const server = serverOf(host);
  if (!server || phaseOf(host)) return;
  const alike = await objects.select(BareMetalHost, byServer, { namespace: host.metadata.namespace, name: server });
  const duplicate = alike.find((other) => phaseOf(other) || belongsToOperator(other) || isOlder(other, host));
  if (duplicate) throw new ProviderError("InvalidSpec", `Host ${duplicate.metadata.name} has the same BMC address`);
}
