// The CRDs of an installation: Ironherd's own, and two that clusterctl requires.

import { crdWith, type WebhookAddress } from "../../api/crd.ts";
import { CLUSTER_API, Label, MANAGED_BY_IRONHERD } from "../../api/meta.ts";
import type { Manifest } from "../../api/object.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { CORE_COUNTERPART, type Counterpart } from "../../sdk/upstream.ts";

const CLUSTERCTL = Label.clusterctl;

function bareCrd(group: string, version: string, kind: string, description: string, labels: object): Manifest {
  const plural = `${kind.toLowerCase()}s`;
  const openAPIV3Schema = { type: "object", description, "x-kubernetes-preserve-unknown-fields": true };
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
      versions: [{ name: version, served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  };
}

const INVENTORY = { [`${CLUSTERCTL}/core`]: "inventory" };

export const crdsFor = (registry: KindRegistry, webhook?: WebhookAddress): Manifest[] => [
  ...registry.kinds.map((kind) => crdWith(webhook, kind)),
  bareCrd(CLUSTER_API, "v1beta2", "MachinePool", "Not implemented by Ironherd. clusterctl lists this kind.", {}),
  bareCrd(CLUSTERCTL, "v1alpha3", "Provider", "Tells clusterctl which providers' APIs are served here.", INVENTORY),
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
