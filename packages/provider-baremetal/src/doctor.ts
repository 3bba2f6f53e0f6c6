import {
  type Check,
  departureOfHost,
  type DoctorContext,
  isStoreError,
  messageOf,
  systemClock,
  withTimeout,
} from "@ironherd/core/provider";
import { BareMetalHost } from "./api/host.ts";
import type { Metal3MachineSpec } from "./api/machine.ts";
import { HostAnnotation } from "./api/names.ts";
import { selects } from "./api/selector.ts";
import { readBmcSecret, withBmc } from "./bmc/connect.ts";
import { unsupportedFields, hasAnnotation, isPausedItself } from "./hosts/facts.ts";
import { isOursToDrive } from "./hosts/ownership.ts";
import { diskImageWarning } from "./machines/disk-image.ts";
import { dataAddress } from "./settings.ts";

type Context = DoctorContext<Metal3MachineSpec>;
type Result = Omit<Check, "subject">;

const TIMEOUT_MS = 20_000;

const failed = (error: unknown): Result => ({ result: "failed", message: messageOf(error) });

/** It reads the power, and changes nothing. */
async function examine(host: BareMetalHost, { objects, host: manager, signal: parent }: Context): Promise<Result> {
  if (!(await isOursToDrive(host, objects, manager))) {
    const { errorMessage, provisioning } = host.status ?? {};
    if (errorMessage) return { result: "failed", message: `Metal3's operator reports: ${errorMessage}` };
    if (provisioning?.state)
      return { result: "ok", message: `Left to Metal3's operator, which finds it ${provisioning.state}` };
    return { result: "warning", message: "Not for the built-in driver, and Metal3's operator has not registered it" };
  }
  const isHeld = isPausedItself(host) || hasAnnotation(host, HostAnnotation.detached);
  const skipReason = isHeld ? "It is paused or detached" : await departureOfHost(objects, host.metadata);
  if (skipReason) return { result: "warning", message: `Not checked. ${skipReason}` };

  const secret = await readBmcSecret(objects, host);
  const power = await withTimeout(systemClock, TIMEOUT_MS, parent, (signal) =>
    withBmc(host, { secret, signal, manager }, (bmc) => bmc.power()),
  );
  const unsupported = unsupportedFields(host).join(", ");
  if (unsupported)
    return { result: "failed", message: `It answers, but the built-in driver does not implement ${unsupported}` };
  const unverified = host.spec.bmc?.disableCertificateVerification;
  const message = `It answers, and the power is ${power}${unverified ? ". Its certificate is not checked" : ""}`;
  return { result: unverified ? "warning" : "ok", message };
}

function examineDataAddress({ host }: Context): Result {
  try {
    const address = dataAddress(host.env);
    return address
      ? { result: "ok", message: `Served on ${address.host}:${address.port}` }
      : { result: "warning", message: "IRONHERD_BAREMETAL_DATA_LISTEN is not set, so the site must deliver it" };
  } catch (error) {
    return failed(error);
  }
}

function* examineSupply({ clusters }: Context, hosts: readonly BareMetalHost[]): Generator<Check> {
  for (const { cluster, demand } of clusters) {
    const spare = new Set(
      hosts.filter(({ metadata, spec }) => metadata.namespace === cluster.namespace && !spec.consumerRef),
    );
    let [wanted, short] = [0, 0];
    const matching = ({ hostSelector }: Metal3MachineSpec) =>
      [...spare].filter(({ metadata }) => selects(hostSelector, metadata.labels));
    // The choosiest first, so that a pool that would take any host does not take theirs.
    for (const { spec, toLaunch } of demand.toSorted((a, b) => matching(a.spec).length - matching(b.spec).length)) {
      const taken = matching(spec).slice(0, toLaunch);
      for (const host of taken) spare.delete(host);
      wanted += toLaunch;
      short += toLaunch - taken.length;
    }
    const subject = `hosts for Cluster ${cluster.namespace}/${cluster.name}`;
    const message = `${wanted} more needed, and ${wanted - short} unclaimed that match`;
    if (wanted > 0) yield { subject, result: short > 0 ? "failed" : "ok", message };
  }
}

function* examineImages({ clusters }: Context, driven: readonly BareMetalHost[]): Generator<Check> {
  for (const { cluster, demand } of clusters) {
    const hosts = driven.filter(({ metadata }) => metadata.namespace === cluster.namespace);
    const subject = `image for Cluster ${cluster.namespace}/${cluster.name}`;
    for (const warning of new Set(demand.flatMap(({ spec }) => diskImageWarning(spec, hosts) ?? [])))
      yield { subject, result: "warning", message: `It ${warning}` };
  }
}

export async function* doctor(context: Context): AsyncIterable<Check> {
  const { objects, namespace } = context;
  const found = await objects.fetchAll(BareMetalHost, { namespace }).catch((error: unknown) => {
    // Without this provider's CRDs there is nothing to check.
    if (isStoreError(error, "NotFound")) return [];
    throw error;
  });
  const hosts = found.filter(({ spec }) => spec);
  // All at once, so that dead ones cost one timeout between them.
  const checks = hosts.map(async (host) => ({
    subject: `BMC of host ${host.metadata.namespace}/${host.metadata.name}`,
    ...(await examine(host, context).catch(failed)),
  }));
  for (const check of checks) yield await check;
  const isOurs = await Promise.all(hosts.map((host) => isOursToDrive(host, objects, context.host).catch(() => true)));
  const driven = hosts.filter((_, index) => isOurs[index]);
  if (driven.length > 0) yield { subject: "bootstrap data of hosts", ...examineDataAddress(context) };
  yield* examineImages(context, driven);
  yield* examineSupply(context, hosts);
}
