// The CRDs of an installation: Ironherd's own, and those that clusterctl and Go providers require.

import { crdWith, type WebhookAddress } from "../../api/crd.ts";
import { CLUSTER_API, Label, MANAGED_BY_IRONHERD } from "../../api/meta.ts";
import type { Manifest } from "../../api/object.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { CORE_COUNTERPART, type Counterpart } from "../../sdk/upstream.ts";

const CLUSTERCTL = Label.clusterctl;
const INVENTORY = { [`${CLUSTERCTL}/core`]: "inventory" };

interface BareKind {
  group: string;
  kind: string;
  plural?: string;
  /** The first is stored. All share one open schema, so they need no conversion. */
  versions: string[];
  description: string;
  labels?: object;
  subresources?: object;
}

const IPAM = { group: "ipam.cluster.x-k8s.io", versions: ["v1beta2", "v1beta1", "v1alpha1"] };

/** Ironherd has no controller for these kinds, so its CRDs never replace another installation's. */
export const BARE_KINDS: BareKind[] = [
  {
    group: CLUSTERCTL,
    kind: "Provider",
    versions: ["v1alpha3"],
    description: "Tells clusterctl which providers' APIs are served here.",
    labels: INVENTORY,
  },
  {
    ...IPAM,
    kind: "IPAddressClaim",
    description: "Asks the pool in spec.poolRef for an address. Its IPAM provider answers in status.addressRef.",
    subresources: { status: {} },
  },
  {
    ...IPAM,
    kind: "IPAddress",
    plural: "ipaddresses",
    description: "The spec.address, prefix and gateway that an IPAM provider has given to the claim in spec.claimRef.",
  },
];

function bareCrd(bare: BareKind): Manifest {
  const { group, kind, plural = `${kind.toLowerCase()}s`, versions, description, labels, subresources } = bare;
  const schema = { openAPIV3Schema: { type: "object", description, "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: `${plural}.${group}`,
      labels: { [Label.managedBy]: MANAGED_BY_IRONHERD, [CLUSTERCTL]: "", ...labels },
    },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase() },
      versions: versions.map((name, index) => ({ name, served: true, storage: index === 0, schema, subresources })),
    },
  };
}

export const crdsFor = (registry: KindRegistry, webhook?: WebhookAddress): Manifest[] => [
  ...registry.kinds.map((kind) => crdWith(webhook, kind)),
  ...BARE_KINDS.map(bareCrd),
];

const PREFIXES = {
  CoreProvider: "",
  BootstrapProvider: "bootstrap-",
  ControlPlaneProvider: "control-plane-",
  InfrastructureProvider: "infrastructure-",
};

function recordOf({ name: providerName, type, version }: Counterpart, namespace: string): Manifest {
  const name = PREFIXES[type] + providerName;
  const labels = { [CLUSTERCTL]: "", ...INVENTORY, [Label.provider]: name };
  return {
    apiVersion: `${CLUSTERCTL}/v1alpha3`,
    kind: "Provider",
    metadata: { namespace, name, labels },
    providerName,
    type,
    version,
  };
}

export const providerRecordsFor = (registry: KindRegistry, namespace: string) =>
  [CORE_COUNTERPART, ...registry.counterparts].map((counterpart) => recordOf(counterpart, namespace));
