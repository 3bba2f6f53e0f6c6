// Everything that an installation consists of. Pure.

import { InputError } from "../../api/errors.ts";
import { combinePatches } from "../../api/json.ts";
import { Label, MANAGED_BY_IRONHERD } from "../../api/meta.ts";
import type { Manifest } from "../../api/object.ts";
import { namespaceName } from "../../api/schema.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { crdsFor, providerRecordsFor } from "./crds.ts";
import { rbacFor } from "./rbac.ts";

export const SYSTEM_NAMESPACE = "ironherd-system";

export interface Installation {
  registry: KindRegistry;
  /** Without it, only the CRDs, in their present versions. */
  manager?: {
    image: string;
    namespace?: string;
    replicas?: number;
    /** Those of the manager's container. */
    resources?: object;
    /** For `ironherd run`, besides those that say where it listens. */
    args?: readonly string[];
    /** False serves no earlier version. A URL is where the API server calls, in place of the Service. */
    webhook?: boolean | { url: string };
  };
}

export const DEFAULT_REPLICAS = 2;
export const DEFAULT_RESOURCES = { requests: { cpu: "100m", memory: "256Mi" } };

const NAME = "ironherd";
const [PROBE_PORT, WEBHOOK_PORT] = [8080, 9443];
const selector = { "app.kubernetes.io/name": NAME };

/** By these a manager recognises the cluster that it runs in. */
const POD_IDENTITY = ["namespace", "name", "uid"].map((field) => ({
  name: `POD_${field.toUpperCase()}`,
  valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: `metadata.${field}` } },
}));

const probe = (path: string) => ({
  httpGet: { path, port: "http" },
  periodSeconds: 10,
  timeoutSeconds: 5,
  failureThreshold: 6,
});

function deploymentFor(manager: NonNullable<Installation["manager"]>, namespace: string): Manifest {
  const { image, args = [], webhook = true, replicas = DEFAULT_REPLICAS, resources = DEFAULT_RESOURCES } = manager;
  const listening = [`--listen=:${PROBE_PORT}`, ...(webhook ? [`--webhook-listen=:${WEBHOOK_PORT}`] : [])];
  const container = {
    name: "manager",
    image,
    imagePullPolicy: "IfNotPresent",
    args: ["run", ...listening, `--system-namespace=${namespace}`, ...args],
    env: [{ name: "HOME", value: "/tmp" }, ...POD_IDENTITY],
    envFrom: [{ secretRef: { name: "ironherd-environment", optional: true } }],
    ports: [
      { name: "http", containerPort: PROBE_PORT },
      ...(webhook ? [{ name: "webhook", containerPort: WEBHOOK_PORT }] : []),
    ],
    livenessProbe: probe("/healthz"),
    readinessProbe: probe("/readyz"),
    resources,
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
    volumeMounts: [{ name: "tmp", mountPath: "/tmp" }],
  };
  const apart = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "ScheduleAnyway",
    labelSelector: { matchLabels: selector },
  };
  const pod = {
    serviceAccountName: NAME,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 1000,
      runAsGroup: 1000,
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [container],
    volumes: [{ name: "tmp", emptyDir: {} }],
    // A manager that has moved into its own cluster must be able to run before any worker exists.
    tolerations: [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }],
    topologySpreadConstraints: [apart],
  };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { namespace, name: NAME, labels: selector },
    spec: { replicas, selector: { matchLabels: selector }, template: { metadata: { labels: selector }, spec: pod } },
  };
}

/** In an order in which they can be applied. */
export function installationManifests({ registry, manager }: Installation): Manifest[] {
  if (!manager) return crdsFor(registry);
  const { namespace = SYSTEM_NAMESPACE, webhook = true } = manager;
  if (!namespaceName.safeParse(namespace).success) throw new InputError(`"${namespace}" is not a valid namespace`);
  if (typeof webhook === "object" && !(URL.canParse(webhook.url) && webhook.url.startsWith("https://")))
    throw new InputError("the webhook's URL must begin with https://");

  const account = { namespace, name: NAME };
  const ports = [
    { name: "metrics", port: PROBE_PORT, targetPort: "http" },
    ...(webhook ? [{ name: "webhook", port: 443, targetPort: "webhook" }] : []),
  ];
  const address = webhook === true ? { service: account } : webhook || undefined;
  const labelled = {
    metadata: { labels: { [Label.managedBy]: MANAGED_BY_IRONHERD, [Label.partOf]: MANAGED_BY_IRONHERD } },
  };
  // Deleting a CRD deletes its objects, so `helm uninstall` must leave the CRDs, and the Secrets in the namespace.
  const kept = { metadata: { annotations: { "helm.sh/resource-policy": "keep" } } };
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    ...crdsFor(registry, address),
    ...rbacFor(registry, account, webhook !== false),
    { apiVersion: "v1", kind: "Service", metadata: { ...account, labels: selector }, spec: { selector, ports } },
    deploymentFor(manager, namespace),
    ...providerRecordsFor(registry, namespace),
  ].map(
    (object) =>
      combinePatches(
        object,
        labelled,
        /^(Namespace|CustomResourceDefinition)$/.test(object.kind) ? kept : undefined,
      ) as Manifest,
  );
}
