import * as z from "zod";
import { baseStatus, conditions } from "../../../api/conditions.ts";
import { ageColumn, conditionColumn, defineKind, type ObjectOf } from "../../../api/kind.ts";
import { versionProblems } from "../../../api/kinds/machine.ts";
import { annotationOf, IRONHERD_API, keyOf, labelOf } from "../../../api/meta.ts";
import type { DraftMeta, ObjectRef } from "../../../api/object.ts";
import { failureDomain, namespaceName, objectName, port, stringMap, text } from "../../../api/schema.ts";
import { HostedAnnotation, HostedLabel } from "../names.ts";
import { localName, platform } from "./platform.ts";

const infrastructure = {
  platform,
  credentials: localName("The Secret with which machines are made. Its keys depend on the platform.").optional(),
  controlPlaneEndpoint: z.object({ host: text, port }).describe("Where the cluster's API server answers."),
  failureDomains: z.array(failureDomain).max(100).optional().describe("The zones that machines may use."),
};

export const ExternalInfraCluster = defineKind({
  group: IRONHERD_API,
  version: "v1alpha1",
  kind: "ExternalInfraCluster",
  contract: "v1beta2",
  description: "Infrastructure that exists already. Machines run on it; Ironherd never creates, changes or deletes it.",
  spec: z.object(infrastructure),
  status: z.object({
    conditions: conditions.optional(),
    initialization: z.object({ provisioned: z.boolean().optional() }).optional(),
    failureDomains: z.array(failureDomain).optional(),
  }),
  immutable: ["platform.type"],
  columns: [{ name: "Platform", jsonPath: ".spec.platform.type" }, conditionColumn("Ready", "Ready"), ageColumn],
});

export type ExternalInfraCluster = ObjectOf<typeof ExternalInfraCluster>;

/** The Cluster that a HostedCluster makes, in a namespace of its own. */
export const targetOf = ({ namespace, name }: ObjectRef) => ({ namespace: `${namespace}-${name}`, name });

/**
 * Returns the HostedCluster that created this Cluster. Its annotation or its label is enough, since either can be lost.
 * Anyone can write them, so the namespace must match.
 */
export function hostedClusterOf(cluster: { metadata: DraftMeta }): ObjectRef | undefined {
  const { namespace = "", name } = cluster.metadata;
  const source = { namespace: namespace.slice(0, -name.length - 1), name };
  const isMarked =
    annotationOf(cluster, HostedAnnotation.hostedCluster) === keyOf(source) ||
    labelOf(cluster, HostedLabel.hostedCluster) === name;
  return isMarked && targetOf(source).namespace === namespace ? source : undefined;
}

export const HostedCluster = defineKind({
  group: IRONHERD_API,
  version: "v1alpha1",
  kind: "HostedCluster",
  shortNames: ["hc"],
  description: "A cluster whose control plane and network are someone else's, and whose machines come from NodePools.",
  spec: z.object({
    ...infrastructure,
    kubeconfig: localName('The Secret that leads to the control plane, under "kubeconfig" or "value".').optional(),
    pullSecret: localName('The Secret with the registry credentials, under ".dockerconfigjson".').optional(),
    sshKey: localName('The Secret with public keys for the user "core", under "id_rsa.pub".').optional(),
    version: text.optional().describe("The Kubernetes version of the pools that name none."),
    ignitionEndpoint: z
      .object({
        url: z
          .string()
          .max(2_048)
          .regex(/^https:\/\/\S+$/, "must begin with https://"),
        ca: localName('The Secret with the endpoint\'s authority, under "ca.crt".').optional(),
        token: localName('The Secret with the bearer token, under "token".').optional(),
      })
      .optional()
      .describe("Where machines fetch their Ignition config, unless their pool brings its own."),
    cloudConfig: z
      .object({ name: objectName.optional(), key: text.optional() })
      .optional()
      .describe("The ConfigMap and key of the cloud config. Leave both out for the provider's part alone."),
  }),
  status: baseStatus.extend({
    targetNamespace: z.string().optional(),
    cloudFlags: z.record(z.string(), stringMap).optional(),
  }),
  immutable: ["platform.type"],
  check({ metadata, spec: { version, cloudConfig } }) {
    const { namespace } = targetOf(metadata);
    const name = {
      path: ["metadata", "name"],
      message: `gives the target namespace "${namespace}", which is not valid`,
    };
    const pair = { path: ["spec", "cloudConfig"], message: "needs both name and key, or neither" };
    return [
      ...(namespaceName.safeParse(namespace).success ? [] : [name]),
      ...((cloudConfig?.name === undefined) === (cloudConfig?.key === undefined) ? [] : [pair]),
      ...versionProblems(version, ["spec"]),
    ];
  },
  columns: [
    { name: "Platform", jsonPath: ".spec.platform.type" },
    { name: "Target namespace", jsonPath: ".status.targetNamespace" },
    conditionColumn("Available", "Available"),
    { name: "Message", jsonPath: '.status.conditions[?(@.type=="Available")].message', wide: true },
    ageColumn,
  ],
});

export type HostedCluster = ObjectOf<typeof HostedCluster>;
