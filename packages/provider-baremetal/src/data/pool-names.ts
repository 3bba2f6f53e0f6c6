import type { TypedReference } from "@ironherd/core/provider";
import type { AnnotationSource, Metal3DataTemplateSpec, Network, StaticNetwork } from "../api/data-template.ts";
import { IPPool } from "../api/ip-pool.ts";

export type PoolSource = Pick<StaticNetwork, "fromPoolRef" | "fromPoolAnnotation">;
type AnnotationReader = (source: AnnotationSource) => string | undefined;

/** An annotation takes precedence over a reference, and that over the plain name. */
export const poolNameAt = (
  { fromPoolAnnotation, fromPoolRef }: PoolSource,
  named: string | undefined,
  read: AnnotationReader,
) => (fromPoolAnnotation ? read(fromPoolAnnotation) : (fromPoolRef?.name ?? named));

/** Every pool that a template names. One that an annotation names counts if `annotationAt` knows it. */
export function poolNamesIn(
  { metaData = {}, networkData = {} }: Metal3DataTemplateSpec,
  annotationAt: AnnotationReader = () => undefined,
): string[] {
  const { ipAddressesFromPool, prefixesFromPool, gatewaysFromPool, dnsServersFromPool } = metaData;
  const networks = Object.values(networkData.networks ?? {}).flat() as (Network & StaticNetwork)[];
  const routes = networks.flatMap((network) => network.routes ?? []);
  const names = [
    ...[ipAddressesFromPool, prefixesFromPool, gatewaysFromPool, dnsServersFromPool].flat().map((entry) => entry?.name),
    ...networks.map((network) => poolNameAt(network, network.ipAddressFromIPPool, annotationAt)),
    ...routes.map(({ gateway }) =>
      gateway.string ? undefined : poolNameAt(gateway, gateway.fromIPPool, annotationAt),
    ),
    ...[networkData, ...routes].map(({ services }) => services?.dnsFromIPPool),
  ];
  return [...new Set(names.flatMap((name) => name || []))].toSorted();
}

/** The pools that a template names by a kind that answers Cluster API's claims, and not Metal3's. */
export function addressPoolsIn({ metaData = {}, networkData = {} }: Metal3DataTemplateSpec): TypedReference[] {
  const networks = Object.values(networkData.networks ?? {}).flat() as (Network & StaticNetwork)[];
  const sources = networks.flatMap((network): PoolSource[] => [
    network,
    ...(network.routes ?? []).map(({ gateway }) => gateway),
  ]);
  const refs = [
    ...[
      metaData.ipAddressesFromPool,
      metaData.prefixesFromPool,
      metaData.gatewaysFromPool,
      metaData.dnsServersFromPool,
    ].flat(),
    ...sources.map(({ fromPoolRef, fromPoolAnnotation }) => (fromPoolAnnotation ? undefined : fromPoolRef)),
  ];
  const typed = refs.flatMap((ref) =>
    ref?.kind && ref.apiGroup && ref.apiGroup !== IPPool.group
      ? [{ apiGroup: ref.apiGroup, kind: ref.kind, name: ref.name }]
      : [],
  );
  return [...new Map(typed.map((ref) => [ref.name, ref])).values()];
}
