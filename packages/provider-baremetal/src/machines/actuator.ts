// To the engine, a claimed host is an instance.

import {
  type Address,
  clusterNameOf,
  conditionOf,
  type FleetContext,
  type Instance,
  isDeleting,
  isProviderError,
  isTrue,
  type MachineDriver,
  ProviderError,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import type { Metal3MachineSpec } from "../api/machine.ts";
import { HostAnnotation, HostLabel } from "../api/names.ts";
import { removeSecret } from "../data/secrets.ts";
import {
  ALL,
  awaitsInstallation,
  byConsumer,
  claimOn,
  everyHost,
  hasImage,
  isDriven,
  isPausedItself,
  phaseOf,
} from "../hosts/facts.ts";
import { recoveredHost, recoverHost } from "../hosts/recovery.ts";
import { claimAddresses, releaseAddresses } from "./addresses.ts";
import type { DesiredMachine } from "./choice.ts";
import {
  assertHostIsFree,
  claimHost,
  claimMetadata,
  type Context,
  dataSecretNames,
  desiredMachineOf,
  providerIDFor,
  withIPPools,
} from "./claim.ts";
import { releaseInheritedData } from "./inherited-data.ts";
import { isVacant, unclaim, wipe } from "./release.ts";

/** Polling is cheap, because it reads only the cache. */
const POLL_MS = 500;
const REGISTRATION_MS = 10_000;

function addressesOf(host: BareMetalHost): Address[] {
  const { nics = [], hostname } = host.status?.hardware ?? {};
  const all: Address[] = [
    ...(claimOn(host)?.addresses ?? []),
    ...nics.flatMap(({ ip }): Address[] => (ip ? [{ type: "InternalIP", address: ip }] : [])),
    { type: "Hostname", address: hostname || host.metadata.name },
  ];
  return [...new Map(all.map((entry) => [entry.address, entry])).values()];
}

function stateOf(host: BareMetalHost): Pick<Instance, "state" | "message"> {
  const { provisioning: { state = "" } = {}, errorMessage, poweredOn } = host.status ?? {};
  const message = errorMessage || undefined;
  // One that is vacant is still alive, so that it is deleted a second time, which ends the claim.
  if (claimOn(host)?.releasing) return { state: isVacant(host) ? "stopped" : "terminating" };
  if (!hasImage(host)) return { state: "failed", message: "its host's image has been taken away" };
  const booted = isDriven(host) ? /booted|joined/.test(phaseOf(host) ?? "") : true;
  // The host is provisioned only when its Node joins, and the Machine must run for that Node to be recognised.
  if (awaitsInstallation(host) && poweredOn) return { state: "running" };
  // Reported as stopped, because a Machine does not show the message of a pending instance.
  if (!booted || state !== "provisioned")
    return message ? { state: "stopped", message: `its host cannot be booted. ${message}` } : { state: "pending" };
  return poweredOn === false ? { state: "stopped", message } : { state: "running" };
}

const instanceOf = (host: BareMetalHost, providerID: string): Instance => ({
  ...stateOf(host),
  providerID,
  identity: claimOn(host)?.identity,
  addresses: addressesOf(host),
  failureDomain: host.metadata.labels?.[HostLabel.failureDomain],
});

/** By provider ID. One that exists is never worked out again: it may be of an older form, which holds a UID. */
async function hostsOf({ objects, object, providerID }: Context): Promise<Map<string, BareMetalHost>> {
  const { name } = object.metadata;
  const stored = await objects.select(BareMetalHost, byConsumer, object.metadata);
  const hosts = await Promise.all(stored.map((host) => recoverHost(objects, host)));
  const inherited = hosts.length === 1 ? providerID : undefined;
  return new Map(hosts.map((host) => [claimOn(host)?.providerID ?? inherited ?? providerIDFor(host, name), host]));
}

/** Confirms a missing host against the store, because the Machine would be replaced and the cache may lag. */
async function confirmedHostsOf(context: Context): Promise<Map<string, BareMetalHost>> {
  const { objects, object, providerID } = context;
  const query = { index: everyHost, bucket: { namespace: object.metadata.namespace, name: ALL } };
  await objects.confirm(BareMetalHost, query, async () =>
    providerID && (await hostsOf(context)).size === 0 ? ["lost"] : [],
  );
  return hostsOf(context);
}

/** Reports why a host is not being released. The engine would otherwise wait without a message. */
function assertNotStuck(host: BareMetalHost): void {
  const why = isPausedItself(host) || isTrue(host, "Paused") ? "it is paused" : host.status?.errorMessage;
  if (!why || !claimOn(host)?.releasing || isVacant(host)) return;
  const escape = `To release it anyway, give it the annotation ${HostAnnotation.detached}`;
  throw new ProviderError("Transient", `Host ${host.metadata.name} has not been turned off: ${why}. ${escape}`);
}

/** Hosts that came with the same `up` register in moments, which is no cause for a warning. */
async function awaitHost(context: Context, desired: DesiredMachine): Promise<void> {
  const { clock } = context.host;
  const until = conditionOf(context.object, "Ready")?.reason === "Transient" ? 0 : clock.now() + REGISTRATION_MS;
  for (;;) {
    try {
      return await assertHostIsFree(context, desired);
    } catch (error) {
      if (!isProviderError(error) || error.reason !== "Transient" || clock.now() >= until) throw error;
      await new Promise<void>((resolve) => clock.after(POLL_MS, resolve));
      context.signal.throwIfAborted();
    }
  }
}

export async function connect(context: Context): Promise<MachineDriver<Metal3MachineSpec, DesiredMachine>> {
  const { objects, object, machine, identity } = context;
  const updateClaim = (host: BareMetalHost, providerID: string) =>
    objects.patch(BareMetalHost, host, {
      metadata: claimMetadata(context, host, { providerID, joined: machine?.joined || claimOn(host)?.joined }),
    });
  /** A claim of this machine's, or one that Metal3's own provider made for it. */
  const begun = async () =>
    [...(await hostsOf(context))].find(
      ([, host]) => (claimOn(host)?.identity ?? identity) === identity && hasImage(host),
    );

  return {
    account: `the namespace ${object.metadata.namespace}`,
    idempotent: true,
    steady: true,
    // Longer than a write whose reply was lost can take to land, or a watch to show it.
    settleMs: 10_000,
    pollMs: POLL_MS,

    async observe() {
      const hosts = [...(await confirmedHostsOf(context))];
      if (isDeleting(object)) for (const [, host] of hosts) assertNotStuck(host);
      return hosts.map(([providerID, host]) => instanceOf(host, providerID));
    },

    async resolve(spec) {
      const declared = await desiredMachineOf(context, spec);
      if (await begun())
        return { ...declared, ipPools: context.recorded?.ipPools, addressPools: context.recorded?.addressPools };
      const desired = await withIPPools(context, declared);
      // A machine that has to wait then does so without a write.
      await awaitHost(context, desired);
      return desired;
    },

    // Only a data template can name a pool, and a driver with `prepare` costs each launch a write.
    ...("dataTemplate" in (object.spec ?? {}) && {
      prepare: (desired) => claimAddresses(context, desired),
    }),

    async create(desired) {
      const [providerID, earlier] = (await begun()) ?? [];
      const host = earlier && providerID ? await updateClaim(earlier, providerID) : await claimHost(context, desired);
      return instanceOf(host, providerID ?? providerIDFor(host, object.metadata.name));
    },

    async ensure({ providerID, state }) {
      const host = (await hostsOf(context)).get(providerID);
      if (host) await updateClaim(host, providerID);
      return { waitingFor: state === "running" ? undefined : "its host to run" };
    },

    async delete(providerID) {
      const host = (await hostsOf(context)).get(providerID);
      if (!host || (claimOn(host)?.identity ?? identity) !== identity) return;
      if (!claimOn(host)?.releasing || hasImage(host)) await wipe(context, host);
      else if (isVacant(host)) await unclaim(context, host);
    },

    async cleanUp() {
      for (const name of Object.values(dataSecretNames(context))) await removeSecret(objects, object, name);
      const waitingFor = "dataTemplate" in (object.spec ?? {}) ? await releaseInheritedData(context) : undefined;
      return waitingFor ? { waitingFor } : releaseAddresses(context, context.recorded);
    },
  };
}

export async function list({ objects, cluster, infraCluster }: FleetContext, of?: { anyCluster: boolean }) {
  const hosts = await objects.select(BareMetalHost, everyHost, { ...infraCluster.metadata, name: ALL });
  return hosts.map(recoveredHost).flatMap((host) => {
    const claim = claimOn(host);
    return claim && (of?.anyCluster || clusterNameOf(host) === cluster?.name)
      ? [instanceOf(host, claim.providerID)]
      : [];
  });
}
