// The port of an API server whose config names none. Earlier releases used the Cluster's `apiServerPort`, and the
// clusters that they made keep it, since their balancers lead there.

import { type ClusterFacts, type Context, type Machine, Secret, secretBytes } from "@ironherd/core/provider";
import type { ConfigSpec } from "../api/config.ts";
import { OwnAnnotation } from "../api/names.ts";

export const KUBEADM_PORT = 6_443;

export const declaredPort = ({ joinConfiguration, initConfiguration }: ConfigSpec = {}) =>
  joinConfiguration?.controlPlane?.localAPIEndpoint?.bindPort ?? initConfiguration?.localAPIEndpoint?.bindPort;

/** Only an earlier release recorded a Machine's digests without its port. */
const isOfEarlierRelease = ({ metadata: { annotations = {} } }: Machine) =>
  OwnAnnotation.configDigests in annotations && !(OwnAnnotation.defaultBindPort in annotations);

const recordedPort = ({ metadata }: Machine) =>
  Number(metadata.annotations?.[OwnAnnotation.defaultBindPort]) || undefined;

/** As far as the Machine's annotations tell. */
export const annotatedPort = (machine: Machine, { spec }: ClusterFacts) =>
  (isOfEarlierRelease(machine) ? spec.clusterNetwork?.apiServerPort : recordedPort(machine)) ?? KUBEADM_PORT;

function bindsTo(data: string, port: number): boolean {
  const ignitionFiles = [...data.matchAll(/data:;base64,([\w+/=]*)/g)].map(([, content]) => atob(content!));
  return [data, ...ignitionFiles].some((text) => new RegExp(`\\bbindPort: ${port}\\b`).test(text));
}

/**
 * Where no port is recorded, the bootstrap data decides: an earlier release also recorded digests on the Machines that
 * it took over, and `kubectl replace` drops every annotation.
 */
export async function defaultPortOf(
  machine: Machine,
  config: ConfigSpec | undefined,
  { objects, cluster }: Context & { cluster: ClusterFacts },
): Promise<number> {
  const port = cluster.spec.clusterNetwork?.apiServerPort;
  const name = machine.spec.bootstrap.dataSecretName;
  if (recordedPort(machine) || port === undefined || name === undefined) return annotatedPort(machine, cluster);
  const data = secretBytes(await objects.fetch(Secret, { namespace: cluster.namespace, name }), "value");
  if (!data) return annotatedPort(machine, cluster);
  const mayBeDefault = isOfEarlierRelease(machine) || declaredPort(config) === undefined;
  return mayBeDefault && bindsTo(data.toString(), port) ? port : KUBEADM_PORT;
}
