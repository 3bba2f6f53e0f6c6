// kubeadm's configuration, in the API version that the machine's kubeadm reads. Pure.

import type { ClusterFacts } from "@ironherd/core/provider";
import type { ConfigSpec } from "../api/config.ts";
import type { Args, NodeSettings } from "../api/kubeadm.ts";
import { prune } from "../api/prune.ts";
import { readsV1beta4, skewGates, withPrefix } from "../api/version.ts";

export interface Target {
  cluster: Pick<ClusterFacts, "name" | "spec">;
  version: string;
  /** Replaces kubeadm's default port for the API server. */
  bindPort?: number;
}

export function addressOf({ controlPlaneEndpoint }: ClusterFacts["spec"]): string | undefined {
  const { host, port } = controlPlaneEndpoint ?? {};
  if (!host || !port) return undefined;
  return /^[^[].*:|^:/.test(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

const header = (kind: string, version: string) => ({
  apiVersion: `kubeadm.k8s.io/${readsV1beta4(version) ? "v1beta4" : "v1beta3"}`,
  kind,
});

const inUnits = (amount: number | undefined, unit: string) => (amount === undefined ? undefined : `${amount}${unit}`);
const inHours = (days: number | undefined) => inUnits(days && days * 24, "h");

const argsFor = (args: Args, version: string) =>
  readsV1beta4(version) ? args : args && Object.fromEntries(args.map(({ name, value }) => [name, value]));

export function clusterDocument(spec: ConfigSpec, { cluster, version }: Target): Record<string, unknown> {
  const { certificateValidityPeriodDays, caCertificateValidityPeriodDays, ...own } = spec.clusterConfiguration ?? {};
  const { pods, services, serviceDomain } = cluster.spec.clusterNetwork ?? {};
  const modern = readsV1beta4(version);
  const component = (settings?: { extraArgs?: Args }) => ({
    ...settings,
    extraArgs: argsFor(settings?.extraArgs, version),
  });
  const timeouts = { ...spec.joinConfiguration?.timeouts, ...spec.initConfiguration?.timeouts };
  const healthCheck = inUnits(timeouts.controlPlaneComponentHealthCheckSeconds, "s");
  return prune({
    ...header("ClusterConfiguration", version),
    ...own,
    clusterName: cluster.name,
    kubernetesVersion: withPrefix(version),
    controlPlaneEndpoint: own.controlPlaneEndpoint ?? addressOf(cluster.spec),
    networking: {
      podSubnet: pods?.cidrBlocks.join(),
      serviceSubnet: services?.cidrBlocks.join(),
      dnsDomain: serviceDomain,
    },
    apiServer: { ...component(own.apiServer), timeoutForControlPlane: modern ? undefined : healthCheck },
    controllerManager: component(own.controllerManager),
    scheduler: component(own.scheduler),
    etcd: { ...own.etcd, local: component(own.etcd?.local) },
    featureGates: { ...skewGates(version), ...own.featureGates },
    certificateValidityPeriod: inHours(certificateValidityPeriodDays),
    caCertificateValidityPeriod: modern ? inHours(caCertificateValidityPeriodDays) : undefined,
  });
}

function nodeFields({ nodeRegistration, patches, skipPhases, timeouts = {} }: NodeSettings, version: string) {
  const durations = Object.entries(timeouts).map(
    ([name, value]) => [name.replace(/Seconds$/, ""), inUnits(value, "s")] as const,
  );
  return {
    nodeRegistration: { ...nodeRegistration, kubeletExtraArgs: argsFor(nodeRegistration?.kubeletExtraArgs, version) },
    patches,
    skipPhases,
    timeouts: readsV1beta4(version) ? Object.fromEntries(durations) : undefined,
  };
}

export function initDocument({ initConfiguration: own = {} }: ConfigSpec, { version, bindPort }: Target) {
  return prune({
    ...header("InitConfiguration", version),
    ...nodeFields(own, version),
    localAPIEndpoint: { bindPort, ...own.localAPIEndpoint },
    bootstrapTokens: own.bootstrapTokens?.map(({ ttlSeconds, ...token }) => ({
      ...token,
      ttl: inUnits(ttlSeconds, "s"),
    })),
  });
}

export interface Joining {
  controlPlane: boolean;
  /** Absent where the spec has its own token or discovery file. */
  token: string | undefined;
  pins: string[];
}

/** Keeps Pods off a worker until the engine has given its Node the Machine's labels. */
const UNINITIALIZED = { key: "node.cluster.x-k8s.io/uninitialized", effect: "NoSchedule" } as const;

function joinSettings(
  { initConfiguration, joinConfiguration: own = {} }: ConfigSpec,
  controlPlane: boolean,
): NodeSettings {
  if (controlPlane) {
    // v1beta1 had one such limit for both, which the conversion can put in only one place.
    const { controlPlaneComponentHealthCheckSeconds } = initConfiguration?.timeouts ?? {};
    return { ...own, timeouts: { controlPlaneComponentHealthCheckSeconds, ...own.timeouts } };
  }
  const others = own.nodeRegistration?.taints?.filter(({ key }) => key !== UNINITIALIZED.key) ?? [];
  return { ...own, nodeRegistration: { ...own.nodeRegistration, taints: [...others, UNINITIALIZED] } };
}

export function joinDocument(spec: ConfigSpec, target: Target, { controlPlane, token, pins }: Joining) {
  const { cluster, version, bindPort } = target;
  const { discovery = {}, timeouts, caCertPath, controlPlane: own } = spec.joinConfiguration ?? {};
  const bootstrapToken = {
    apiServerEndpoint: addressOf(cluster.spec),
    token,
    caCertHashes: pins,
    ...prune(discovery.bootstrapToken),
  };
  const localAPIEndpoint = { bindPort, ...own?.localAPIEndpoint };
  const document = prune({
    ...header("JoinConfiguration", version),
    ...nodeFields(joinSettings(spec, controlPlane), version),
    caCertPath,
    discovery: {
      ...discovery,
      file: discovery.file && { kubeConfigPath: discovery.file.kubeConfigPath },
      bootstrapToken: discovery.file ? undefined : bootstrapToken,
      timeout: readsV1beta4(version) ? undefined : inUnits(timeouts?.tlsBootstrapSeconds, "s"),
    },
  });
  // Its presence alone makes the machine part of the control plane.
  return controlPlane ? { ...document, controlPlane: prune({ localAPIEndpoint }) } : document;
}
