import type { ContractObject, Node } from "@ironherd/core/provider";
import type { Metal3ClusterSpec } from "../api/machine.ts";
import { MachineAnnotation, NODE_UUID_LABEL } from "../api/names.ts";

/** Every unconfigured server has these. */
const SAYS_NOTHING = /^(localhost(\..*)?|127\..*|::1|)$/;

function sharesAnAddress(object: ContractObject, { metadata, status }: Node): boolean {
  const ours = new Set(object.status?.addresses?.map(({ address }) => address.toLowerCase()));
  const theirs = [
    metadata.name,
    metadata.labels?.["kubernetes.io/hostname"],
    ...(status?.addresses ?? []).map(({ address }) => address),
  ];
  return theirs.some((name = "") => !SAYS_NOTHING.test(name) && ours.has(name.toLowerCase()));
}

export function recognizesNode(object: ContractObject, node: Node, infraCluster?: ContractObject): boolean | "perhaps" {
  if ((infraCluster?.spec as Metal3ClusterSpec | undefined)?.cloudProviderEnabled) return false;
  const { namespace, annotations, ownerReferences } = object.metadata;
  const { labels = {}, annotations: nodeAnnotations = {} } = node.metadata;
  const [uuid, linkedTo] = [labels[NODE_UUID_LABEL], nodeAnnotations["cluster.x-k8s.io/machine"]];
  if (uuid && uuid === annotations?.[MachineAnnotation.hostUuid]) return true;
  if (linkedTo) {
    const here = (nodeAnnotations["cluster.x-k8s.io/cluster-namespace"] ?? namespace) === namespace;
    if (here && ownerReferences?.some(({ kind, name }) => kind === "Machine" && name === linkedTo)) return true;
    // One that has an ID will not be changed, and is worth naming: it may be left from the host's last machine.
    if (!node.spec?.providerID) return false;
  }
  return sharesAnAddress(object, node) && "perhaps";
}
