import type { AnnotationSource, Metal3DataTemplateSpec, Network, StaticNetwork } from "../api/data-template.ts";

type PoolSource = Pick<StaticNetwork, "fromPoolRef" | "fromPoolAnnotation">;

/** Every pool that a template names. One that an annotation names counts if `annotationAt` knows it. */
export function poolNamesIn(
  { metaData = {}, networkData = {} }: Metal3DataTemplateSpec,
  annotationAt: (source: AnnotationSource) => string | undefined = () => undefined,
): string[] {
  const nameIn = ({ fromPoolAnnotation, fromPoolRef }: PoolSource, otherwise: string | undefined) =>
    fromPoolAnnotation ? annotationAt(fromPoolAnnotation) : (fromPoolRef?.name ?? otherwise);
  const { ipAddressesFromPool, prefixesFromPool, gatewaysFromPool, dnsServersFromPool } = metaData;
  const networks = Object.values(networkData.networks ?? {}).flat() as (Network & StaticNetwork)[];
  const routes = networks.flatMap((network) => network.routes ?? []);
  const names = [
    ...[ipAddressesFromPool, prefixesFromPool, gatewaysFromPool, dnsServersFromPool].flat().map((entry) => entry?.name),
    ...networks.map((network) => nameIn(network, network.ipAddressFromIPPool)),
    ...routes.map(({ gateway }) => (gateway.string ? undefined : nameIn(gateway, gateway.fromIPPool))),
    ...[networkData, ...routes].map(({ services }) => services?.dnsFromIPPool),
  ];
  return [...new Set(names.flatMap((name) => name || []))].toSorted();
}
