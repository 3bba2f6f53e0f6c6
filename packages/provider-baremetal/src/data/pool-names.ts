import type { AnnotationSource, Metal3DataTemplateSpec, Network, StaticNetwork } from "../api/data-template.ts";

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
