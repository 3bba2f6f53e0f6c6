// The installation as a Helm chart. Pure.

import { stringify } from "yaml";
import { Label } from "../../api/meta.ts";
import type { Manifest } from "../../api/object.ts";
import {
  DEFAULT_REPLICAS,
  DEFAULT_RESOURCES,
  type Installation,
  installationManifests,
  SYSTEM_NAMESPACE,
} from "./manifests.ts";

/** What stands in the manifests for each of the chart's values. Each is valid in its field. */
const PLACEHOLDERS = {
  namespace: "chart-namespace",
  image: "chart-image",
  replicas: "chart-replicas",
  resources: "chart-resources",
};

const yamlOf = (value: unknown) => stringify(value, { version: "1.1", aliasDuplicateObjects: false, lineWidth: 0 });

function templateOf(manifest: Manifest): string {
  return yamlOf(manifest)
    .replaceAll("{{", '{{ "{{" }}')
    .replaceAll(/(?<=: )chart-(\w+)$/gm, "{{ toJson .Values.$1 }}")
    .replaceAll(PLACEHOLDERS.namespace, "{{ .Values.namespace }}");
}

/** The text of each file, by its path in the chart. With its default values it renders `installationManifests`. */
export function helmChartOf({ registry, manager }: Required<Installation>, version: string): Map<string, string> {
  const { namespace = SYSTEM_NAMESPACE, image, replicas = DEFAULT_REPLICAS, resources = DEFAULT_RESOURCES } = manager;
  const manifests = installationManifests({ registry, manager: { ...manager, ...(PLACEHOLDERS as object) } });
  // Helm refuses a release with objects of a kind that is not served yet, unless their CRD is in `crds/`.
  const isEarly = ({ metadata }: Manifest) => metadata.name === `providers.${Label.clusterctl}`;
  const fileOf = ({ kind, metadata }: Manifest) =>
    `${kind}-${metadata.name.replace(PLACEHOLDERS.namespace, "manager")}.yaml`.toLowerCase().replaceAll(":", "-");
  const description = "Keeps fleets of Kubernetes machines as declared";
  return new Map([
    ["Chart.yaml", yamlOf({ apiVersion: "v2", name: "ironherd", description, version, appVersion: version })],
    ["values.yaml", yamlOf({ namespace, image, replicas, resources })],
    ...manifests.map((manifest, index): [string, string] =>
      isEarly(manifest)
        ? [`crds/${fileOf(manifest)}`, yamlOf(manifest)]
        : [`templates/${index}-${fileOf(manifest)}`, templateOf(manifest)],
    ),
  ]);
}
