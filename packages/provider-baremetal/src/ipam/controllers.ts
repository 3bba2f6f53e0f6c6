// Gives each IPClaim an address, unless Metal3's own address manager runs.

import {
  type Client,
  clusterNameOf,
  controlledBy,
  declaredSpec,
  defineController,
  done,
  holdOf,
  type Index,
  isDeleting,
  isGoControllerRunning,
  type KubeObject,
  Label,
  type ReconcileContext,
  refusalOf,
  wait,
  IPAddress as ClusterApiAddress,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { IPAddress, IPClaim, IPPool } from "../api/ip-pool.ts";
import { IpamFinalizer, REQUESTED_ADDRESS } from "../api/names.ts";
import { claimOn } from "../hosts/facts.ts";
import { recoveredHost } from "../hosts/recovery.ts";
import { addressName, allocate, type Reservation } from "./allocation.ts";

const STAND_BACK_MS = 15_000;
const standsBack = (ctx: ReconcileContext) => isGoControllerRunning(ctx, "controller-leader-election-ipam-capm3");

const byPool: Index<IPAddress | IPClaim> = ({ spec }) => [spec?.pool?.name];
const byClaim: Index<IPAddress> = ({ spec }) => [spec?.claim?.name];
const poolAddressesOn = (host: BareMetalHost) => claimOn(recoveredHost(host))?.poolAddresses ?? [];
const hostsByPool: Index<BareMetalHost> = (host) => poolAddressesOn(host).map(({ pool }) => pool);

const poolRefOf = ({ metadata, spec }: IPClaim) => ({ namespace: metadata.namespace, name: spec?.pool?.name ?? "" });
const refOf = ({ metadata: { namespace, name } }: KubeObject) => ({ namespace, name });

/** Metal3's own address manager also gives a pool's addresses to Cluster API's claims. */
async function givenToClusterApi(
  { objects, types }: ReconcileContext,
  { metadata: pool }: IPPool,
): Promise<Reservation[]> {
  const type = await types.resolve<ClusterApiAddress>(ClusterApiAddress);
  const addresses = type ? await objects.fetchAll(type, { namespace: pool.namespace }) : [];
  return addresses.flatMap(({ metadata, spec }) =>
    spec?.address && spec.poolRef?.kind === IPPool.kind && spec.poolRef.name === pool.name
      ? [{ claim: `${metadata.name} of Cluster API`, address: spec.address }]
      : [],
  );
}

/** Hosts and claims count too, because a restore or a forced deletion can leave an address in use without its object. */
async function reservationsIn(ctx: ReconcileContext, pool: IPPool): Promise<Reservation[]> {
  const [{ objects }, { metadata: ref }] = [ctx, pool];
  const addresses = await objects.select(IPAddress, byPool, ref);
  const hosts = await objects.select(BareMetalHost, hostsByPool, ref);
  const claims = await objects.select(IPClaim, byPool, ref);
  return [
    ...addresses.map(({ spec }) => ({ claim: spec.claim.name, address: spec.address })),
    ...(await givenToClusterApi(ctx, pool)),
    ...hosts.flatMap(poolAddressesOn).filter((entry) => entry.pool === ref.name),
    ...claims.flatMap(({ metadata }) => {
      const address = metadata.annotations?.[REQUESTED_ADDRESS];
      return address ? [{ claim: metadata.name, address }] : [];
    }),
  ];
}

/** Asks the store, since a manager that was killed after its create has left no other record of it. */
async function confirmedAddressesOf(objects: Client, claim: IPClaim): Promise<IPAddress[]> {
  await objects.fetchAll(IPAddress, { namespace: claim.metadata.namespace });
  return objects.select(IPAddress, byClaim, claim.metadata);
}

/** Returns the new address, or why there is none. */
async function createAddress(ctx: ReconcileContext, claim: IPClaim): Promise<IPAddress | string> {
  const { objects } = ctx;
  const stored = await objects.get(IPPool, poolRefOf(claim));
  if (!stored || isDeleting(stored)) return `IPPool ${poolRefOf(claim).name} does not exist`;
  const pool = { ...stored, spec: declaredSpec(IPPool, stored) as IPPool["spec"] };
  const allocation = refusalOf(IPPool, pool) ?? allocate(pool, claim.metadata.name, await reservationsIn(ctx, pool));
  if (typeof allocation === "string") return allocation;
  const ref = { ...refOf(pool), name: addressName(pool, allocation.address) };
  const other = await objects.get(IPAddress, ref);
  if (other)
    return `IPAddress ${ref.name} belongs to IPPool ${other.spec.pool.name}: give each pool its own namePrefix`;
  const cluster = clusterNameOf(claim);
  return objects.create(IPAddress, {
    metadata: {
      ...ref,
      labels: cluster ? { [Label.clusterName]: cluster } : {},
      ownerReferences: [controlledBy(claim)],
    },
    spec: { ...allocation, pool: refOf(pool), claim: refOf(claim) },
  });
}

async function reconcileClaim(claim: IPClaim, ctx: ReconcileContext) {
  const { objects } = ctx;
  const [known] = await objects.select(IPAddress, byClaim, claim.metadata);
  if (known && claim.status?.address?.name === known.metadata.name) return done;
  if (await standsBack(ctx)) return wait(STAND_BACK_MS);

  const address = (await confirmedAddressesOf(objects, claim))[0] ?? (await createAddress(ctx, claim));
  if (typeof address === "string") return objects.setStatus(IPClaim, claim, { errorMessage: address }).then(() => done);
  // A restore drops owners, and may bring the claim before its address.
  if (!address.metadata.ownerReferences)
    await objects.patch(IPAddress, address, { metadata: { ownerReferences: [controlledBy(claim)] } });
  const annotations = { [REQUESTED_ADDRESS]: address.spec.address };
  const pinned = await objects.patch(IPClaim, claim, { metadata: { annotations } });
  await objects.setStatus(IPClaim, pinned, { address: refOf(address) });
  return done;
}

async function finalizeClaim(claim: IPClaim, ctx: ReconcileContext) {
  const { objects } = ctx;
  if (await standsBack(ctx)) return wait(STAND_BACK_MS);
  for (const address of await confirmedAddressesOf(objects, claim))
    await objects.delete(IPAddress, await objects.release(IPAddress, address, IpamFinalizer.address));
  return done;
}

export const ipClaimController = () =>
  defineController({
    name: "ipclaim",
    for: IPClaim,
    // Concurrent claims would all choose the same address, and all but one would have to choose again.
    concurrency: 1,
    takesSpares: true,
    pause: "skip",
    async pausedBy(claim, { objects }) {
      const pool = await objects.get(IPPool, poolRefOf(claim));
      return pool && holdOf(pool, undefined);
    },
    finalizer: IpamFinalizer.claim,
    reconcile: reconcileClaim,
    finalize: finalizeClaim,
  });

export const ipPoolController = () =>
  defineController({
    name: "ippool",
    for: IPPool,
    takesSpares: true,
    restMs: 100,
    pause: "skip",
    // Only Metal3's manager adds it. Addresses stay unique without their pool.
    finalizer: IpamFinalizer.pool,
    addFinalizer: () => false,
    async reconcile(pool, ctx) {
      if (await standsBack(ctx)) return done;
      const addresses = await ctx.objects.select(IPAddress, byPool, pool.metadata);
      const indexes = Object.fromEntries(addresses.map(({ spec }) => [spec.claim.name, spec.address]));
      await ctx.objects.setStatus(IPPool, pool, { ...pool.status, indexes });
      return done;
    },
    finalize: async (pool, { objects }) =>
      (await objects.select(IPAddress, byPool, pool.metadata)).length > 0 ? wait(STAND_BACK_MS) : done,
  });
