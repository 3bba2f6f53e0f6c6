// How a provider takes an address from any of Cluster API's pools, and how it offers a kind of pool of its own.

import { conditionOf, isFalse } from "../api/conditions.ts";
import { type Fields, nonEmpty } from "../api/json.ts";
import type { Kind } from "../api/kind.ts";
import { IPAddress, IPAddressClaim } from "../api/kinds/ip-address.ts";
import { beside, controlledBy, Finalizer, hasFinalizer, Label, labelOf } from "../api/meta.ts";
import type { KubeObject, ResourceType } from "../api/object.ts";
import type { TypedReference } from "../api/schema.ts";
import { withFinalizer } from "../runtime/client.ts";
import type { ReconcileContext } from "../runtime/controller.ts";
import type { Context } from "./context.ts";
import { ProviderError } from "./errors.ts";

export interface Claimant extends Pick<Context, "objects" | "cluster"> {
  identity: string;
  object: KubeObject;
}

/** One that the Go provider made has no label, and belongs to an object of the claimant's name. */
function isOwn({ identity, object }: Claimant, claim: IPAddressClaim): boolean {
  const [claimant, owner] = [labelOf(claim, Label.claimant), claim.metadata.ownerReferences?.[0]];
  return claimant === undefined
    ? claim.metadata.name.startsWith(owner?.name ?? object.metadata.name)
    : claimant === identity;
}

/** Makes the claim if it is absent. Call it from `prepare`, so that the identity is recorded first. */
export async function claimAddress(
  claimant: Claimant,
  name: string,
  poolRef: TypedReference,
): Promise<{ address: IPAddress["spec"]; waitingFor?: undefined } | { address?: undefined; waitingFor: string }> {
  const { objects, object, identity, cluster } = claimant;
  const ref = beside(object, name);
  const labels = { [Label.claimant]: identity, ...(cluster && { [Label.clusterName]: cluster.name }) };
  const metadata = { ...ref, labels, finalizers: [Finalizer.addressInUse], ownerReferences: [controlledBy(object)] };
  const stored = await objects.get(IPAddressClaim, ref);
  if (stored && !isOwn(claimant, stored))
    throw new ProviderError(
      "InvalidSpec",
      `The IPAddressClaim ${name} is someone else's, and ${object.kind} ${object.metadata.name} needs its name. If an earlier object of that name has left it, delete the Machine to replace it`,
    );
  const claim = stored
    ? await objects.patch(IPAddressClaim, stored, {
        metadata: { labels, finalizers: withFinalizer(stored, Finalizer.addressInUse) },
      })
    : await objects.create(IPAddressClaim, { metadata, spec: { clusterName: cluster?.name, poolRef } });

  const given = hasFinalizer(claim, Finalizer.addressInUse) && claim.status?.addressRef?.name;
  const address = given ? await objects.get(IPAddress, beside(object, given)) : undefined;
  if (address) return { address: address.spec };
  const reason = isFalse(claim, "Ready") && conditionOf(claim, "Ready")?.message;
  return { waitingFor: `an address from ${poolRef.kind} ${poolRef.name}${reason ? `. ${reason}` : ""}` };
}

/** Call it once nothing uses the address, until it waits for nothing. `inherited` is the Go provider's finalizer. */
export async function releaseAddress(
  claimant: Claimant,
  name: string,
  inherited?: string,
): Promise<{ waitingFor?: string }> {
  const { objects, object } = claimant;
  const claim = await objects.fetch(IPAddressClaim, beside(object, name));
  if (!claim || !isOwn(claimant, claim)) return {};
  const finalizers = claim.metadata.finalizers?.filter((one) => one !== Finalizer.addressInUse && one !== inherited);
  await objects.delete(
    IPAddressClaim,
    await objects.patch(IPAddressClaim, claim, { metadata: { finalizers: nonEmpty(finalizers) ?? null } }),
  );
  return { waitingFor: `IPAddressClaim ${name} to give its address back` };
}

/** A kind of pool. The engine makes sure that no address is given twice, and keeps the claims and IPAddresses. */
export interface AddressSource<Pool extends KubeObject = KubeObject> {
  kind: ResourceType<Pool> & Kind;
  /** On the pool, until no address is in use. */
  finalizer: string;
  /** On each IPAddress that the Go controller of this kind has made. */
  addressFinalizer: string;
  /** While a Go controller holds the Lease of this name, the claims are left to it. */
  lease?: string;
  /** How long an address rests after its release. */
  reuseAfterMs?(pool: Pool): number;
  /** Returns an address that is not among `taken`, or why there is none. Another may be asked for without using it. */
  choose(pool: Pool, taken: ReadonlySet<string>, ctx: ReconcileContext): Promise<string | { none: string }>;
  networkOf(pool: Pool): Pick<IPAddress["spec"], "prefix" | "gateway">;
  /** Called before a claim gives its address back. It may be called again. */
  release?(pool: Pool, address: string, ctx: ReconcileContext): Promise<void>;
  /** The pool's status. */
  status(pool: Pool, used: readonly string[], ctx: ReconcileContext): Promise<Fields> | Fields;
  /** Called for a deleted pool once no address is in use. */
  cleanUp?(pool: Pool, ctx: ReconcileContext): Promise<void>;
}
