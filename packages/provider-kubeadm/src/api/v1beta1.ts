import {
  type Conversion,
  type Converter,
  durationsInList,
  durationToSeconds,
  type FieldChange,
  mappingToList,
} from "@ironherd/core/provider";
import { isEmpty, prune } from "./prune.ts";

const toArgs = mappingToList(
  (value) => ({ value }),
  ({ value }) => value,
);

const drop: Converter = () => undefined;

const ignoredFor =
  (source: string): Converter =>
  (value, { warn }) =>
    isEmpty(prune(value)) ? undefined : warn(`has no effect: ${source} decides it`);

const CHANGES: FieldChange[] = [
  ...["cluster", "init", "join"].flatMap((part) =>
    ["apiVersion", "kind"].map((field) => ({ from: `${part}Configuration.${field}`, convert: drop })),
  ),
  ...["apiServer", "controllerManager", "scheduler", "etcd.local"].map((component) => ({
    from: `clusterConfiguration.${component}.extraArgs`,
    convert: toArgs,
  })),
  ...["init", "join"].map((part) => ({
    from: `${part}Configuration.nodeRegistration.kubeletExtraArgs`,
    convert: toArgs,
  })),
  { from: "clusterConfiguration.clusterName", convert: ignoredFor("the Cluster's name") },
  { from: "clusterConfiguration.kubernetesVersion", convert: ignoredFor("the Machine's version") },
  { from: "clusterConfiguration.networking", convert: ignoredFor("the Cluster's spec.clusterNetwork") },
  {
    from: "clusterConfiguration.apiServer.timeoutForControlPlane",
    to: "initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds",
    convert: durationToSeconds,
  },
  {
    from: "joinConfiguration.discovery.timeout",
    to: "joinConfiguration.timeouts.tlsBootstrapSeconds",
    convert: durationToSeconds,
  },
  { from: "initConfiguration.bootstrapTokens", convert: durationsInList("ttl") },
  ...["initConfiguration", "joinConfiguration.controlPlane"].map((part) => ({
    from: `${part}.localAPIEndpoint.bindPort`,
    convert: (port: unknown) => port || undefined,
  })),
  {
    from: "useExperimentalRetryJoin",
    convert: (value, { warn }) => (value ? warn("was removed from Cluster API and has no effect") : undefined),
  },
];

/** For a KubeadmConfig's spec at this path. v1beta1 wrote empty values where v1beta2 wants no field at all. */
export const configFromV1beta1 = (spec: string): Conversion => [
  ...CHANGES.map(({ from, to = from, convert }) => ({ from: `${spec}.${from}`, to: `${spec}.${to}`, convert })),
  { from: spec, convert: prune },
];
