// A machine's address claims: made before it claims a host, and deleted after that host is free again.

import {
  claimAddress,
  controlledBy,
  isDeleting,
  isStoreError,
  Label,
  Machine,
  type MachineContext,
  ProviderError,
  releaseAddress,
} from "@ironherd/core/provider";
import type { Metal3DataTemplate } from "../api/data-template.ts";
import { BareMetalHost } from "../api/host.ts";
import { IPAddress, IPClaim, IPPool } from "../api/ip-pool.ts";
import { CLAIMANT_LABEL } from "../api/names.ts";
import { addressPoolsIn, poolNamesIn } from "../data/pool-names.ts";
import { hasOwnAddress } from "../data/sources.ts";
import { ALL, everyHost, shortened } from "../hosts/facts.ts";
import type { DesiredMachine } from "./choice.ts";

type Pools = Pick<DesiredMachine, "ipPools" | "addressPools">;

const claimRefOf = ({ object: { metadata } }: MachineContext, pool: string) => ({
  namespace: metadata.namespace,
  name: shortened(`${metadata.name}-${pool}`, 253),
});

const isOwn = ({ identity }: MachineContext, claim: IPClaim) => claim.metadata.labels?.[CLAIMANT_LABEL] === identity;

/** The template's pools that are IPPools. A pool whose addresses stand in hosts' annotations is not one. */
export async function ipPoolsOf(context: MachineContext, template: Metal3DataTemplate | undefined): Promise<string[]> {
  const { objects, object } = context;
  const { namespace } = object.metadata;
  if (!template) return [];
  const machine = await objects.get(Machine, { namespace, name: context.machine?.name ?? "" });
  const known = { machine, metal3machine: object, baremetalhost: undefined };
  const names = poolNamesIn(template.spec, (source) => known[source.object]?.metadata.annotations?.[source.annotation]);
  const hosts = await objects.select(BareMetalHost, everyHost, { namespace, name: ALL });
  const pools: string[] = [];
  const typed = addressPoolsIn(template.spec).map(({ name }) => name);
  for (const name of names.filter(
    (pool) => !typed.includes(pool) && !hosts.some((host) => hasOwnAddress(host, pool)),
  )) {
    const pool = await objects.get(IPPool, { namespace, name }).catch((error: unknown) => {
      // An earlier release installed no CRD for pools.
      if (!isStoreError(error, "NotFound")) throw error;
    });
    if (pool) pools.push(name);
  }
  return pools;
}

async function ensureClaim(context: MachineContext, pool: string): Promise<IPClaim> {
  const { objects, object, identity, cluster } = context;
  const ref = claimRefOf(context, pool);
  const claim = await objects.get(IPClaim, ref);
  if (claim && !isOwn(context, claim))
    throw new ProviderError(
      "InvalidSpec",
      `The IPClaim ${ref.name} is someone else's, and this machine needs its name`,
    );
  const labels = { [CLAIMANT_LABEL]: identity, ...(cluster && { [Label.clusterName]: cluster.name }) };
  const metadata = { ...ref, labels, ownerReferences: [controlledBy(object)] };
  return claim ?? objects.create(IPClaim, { metadata, spec: { pool: { ...ref, name: pool } } });
}

/** Makes the claims. Returns their addresses by pool, or what it waits for. */
export async function claimAddresses(context: MachineContext, { ipPools = [], addressPools = [] }: Pools) {
  const addresses = new Map<string, IPAddress["spec"]>();
  for (const pool of addressPools) {
    const { name } = claimRefOf(context, pool.name);
    const { address, waitingFor } = await claimAddress(context, name, pool);
    if (!address) return { waitingFor };
    addresses.set(pool.name, { ...address, pool, claim: { name } });
  }
  for (const pool of ipPools) {
    const claim = await ensureClaim(context, pool);
    const { address: { name = "" } = {}, errorMessage } = claim.status ?? {};
    const address = isDeleting(claim) ? undefined : await context.objects.get(IPAddress, { ...claim.metadata, name });
    if (address?.spec.claim.name !== claim.metadata.name)
      return { waitingFor: `an address from IPPool ${pool}${errorMessage ? `. ${errorMessage}` : ""}` };
    addresses.set(pool, address.spec);
  }
  return { addresses };
}

export async function releaseAddresses(context: MachineContext, { ipPools = [], addressPools = [] }: Pools = {}) {
  for (const { name } of addressPools) {
    const released = await releaseAddress(context, claimRefOf(context, name).name);
    if (released.waitingFor) return released;
  }
  const claims = await Promise.all(ipPools.map((pool) => context.objects.fetch(IPClaim, claimRefOf(context, pool))));
  const own = claims.filter((claim) => claim !== undefined).filter((claim) => isOwn(context, claim));
  for (const claim of own) await context.objects.delete(IPClaim, claim);
  return { waitingFor: own[0] && `IPClaim ${own[0].metadata.name} to give its address back` };
}
