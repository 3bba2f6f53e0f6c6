// The CRDs of an installation: Ironherd's own, and the one that clusterctl requires.

import { crdWith, type WebhookAddress } from "../../api/crd.ts";
import { IPAM_API, Label, MANAGED_BY_IRONHERD } from "../../api/meta.ts";
import type { Manifest } from "../../api/object.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { CORE_COUNTERPART, type Counterpart } from "../../sdk/upstream.ts";

const CLUSTERCTL = Label.clusterctl;
const INVENTORY = { [`${CLUSTERCTL}/core`]: "inventory" };

/** Ironherd has no controller for it. */
const PROVIDER_CRD: Manifest = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: {
    name: `providers.${CLUSTERCTL}`,
    labels: { [Label.managedBy]: MANAGED_BY_IRONHERD, [CLUSTERCTL]: "", ...INVENTORY },
  },
  spec: {
    group: CLUSTERCTL,
    scope: "Namespaced",
    names: { kind: "Provider", listKind: "ProviderList", plural: "providers", singular: "provider" },
    versions: [
      {
        name: "v1alpha3",
        served: true,
        storage: true,
        schema: {
          openAPIV3Schema: {
            type: "object",
            description: "Tells clusterctl which providers' APIs are served here.",
            "x-kubernetes-preserve-unknown-fields": true,
          },
        },
      },
    ],
  },
};

/** Controllers that go on running beside Ironherd use these groups, so another installation's CRDs are never replaced. */
export const SHARED_GROUPS: readonly string[] = [CLUSTERCTL, IPAM_API];

export const crdsFor = (registry: KindRegistry, webhook?: WebhookAddress): Manifest[] => [
  ...registry.kinds.map((kind) => crdWith(webhook, kind)),
  PROVIDER_CRD,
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
