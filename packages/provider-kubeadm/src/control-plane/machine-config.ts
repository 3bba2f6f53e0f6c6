// The KubeadmConfig of a control-plane Machine, in the form that Cluster API stores and compares, so that either manager
// keeps the other's Machines. Pure.

import { type Difference, differences, digest } from "@ironherd/core/provider";
import type { ConfigSpec } from "../api/config.ts";
import type { NodeSettings } from "../api/kubeadm.ts";
import { isEmpty, isMapping, prune } from "../api/prune.ts";
import { skewGates } from "../api/version.ts";
import type { Boot } from "../bootstrap/boot.ts";

type Action = Boot["action"];

/** Keeps the settings for one action only. */
export function machineConfig(declared: ConfigSpec, version: string, action: Action): ConfigSpec {
  const { clusterConfiguration: cluster, initConfiguration, joinConfiguration: join, ...rest } = declared;
  // Cluster API's CRD refuses an empty spec, and empty fields.
  const common = prune({
    format: "cloud-config" as const,
    ...rest,
    clusterConfiguration: { ...cluster, featureGates: { ...skewGates(version), ...cluster?.featureGates } },
  });
  if (action === "init") return prune({ ...common, initConfiguration });
  // v1beta1 had one such limit for both, which the conversion can put in only one place.
  const { controlPlaneComponentHealthCheckSeconds } = initConfiguration?.timeouts ?? {};
  const timeouts = { controlPlaneComponentHealthCheckSeconds, ...join?.timeouts };
  // Cluster API tells a joining Machine by `controlPlane`, even an empty one.
  return { ...common, joinConfiguration: { controlPlane: {}, ...prune({ ...join, timeouts }) } };
}

const withoutHealthCheck = <Settings extends NodeSettings>(settings: Settings | undefined) => ({
  ...settings,
  timeouts: { ...settings?.timeouts, controlPlaneComponentHealthCheckSeconds: undefined },
});

/** `controlPlane` alone cannot tell: a conversion from v1beta1 drops an empty one, and so did earlier releases. */
export const actionOf = ({ joinConfiguration: join }: ConfigSpec): Action =>
  join?.controlPlane || !isEmpty(prune(withoutHealthCheck(join))) ? "join" : "init";

/** The config with which the first Machine would have joined. */
export function asJoining({ initConfiguration = {}, ...rest }: ConfigSpec): ConfigSpec {
  const { localAPIEndpoint, bootstrapTokens: _, ...node } = initConfiguration;
  return { ...rest, joinConfiguration: { ...node, controlPlane: { localAPIEndpoint } } };
}

/** v1beta1 had mappings where v1beta2 has these lists, so their order must not count. */
function withArgsAsMappings(value: unknown): unknown {
  if (!isMapping(value)) return value;
  const fields = Object.entries(value).map(([key, field]) =>
    /extraArgs$/i.test(key) && Array.isArray(field)
      ? [key, field.map((arg) => digest(arg, 16)).toSorted()]
      : [key, withArgsAsMappings(field)],
  );
  return Object.fromEntries(fields);
}

/** One for each field, whose value may hold secrets. Machines store them, so they may never change. */
export function digestsOf({ format, ...rest }: ConfigSpec): Record<string, string> {
  const declared = prune({ ...rest, format: format === "cloud-config" ? undefined : format });
  return Object.fromEntries(
    Object.entries(declared).map(([field, value]) => [field, digest(withArgsAsMappings(value), 12)]),
  );
}

function nodeEssentials(settings: NodeSettings | undefined) {
  const { imagePullPolicy: policy, ...registration } = settings?.nodeRegistration ?? {};
  const imagePullPolicy = policy === "IfNotPresent" ? undefined : policy;
  return { ...withoutHealthCheck(settings), nodeRegistration: { ...registration, imagePullPolicy } };
}

/** Without a default that Cluster API once wrote, and what is changed in the cluster or matters only while joining. */
export const essentialsOf = (config: ConfigSpec): ConfigSpec => ({
  ...config,
  clusterConfiguration: { ...config.clusterConfiguration, dns: undefined, controlPlaneEndpoint: undefined },
  initConfiguration: nodeEssentials(config.initConfiguration),
  joinConfiguration: { ...nodeEssentials(config.joinConfiguration), discovery: undefined },
});

export const digestDifferences = (from: Record<string, string>, to: ConfigSpec) =>
  differences(from, digestsOf(to), "spec.kubeadmConfigSpec");

/** Where the config of a Machine of this version differs from the declared one in a way that replaces it. */
export function configDifferences(stored: ConfigSpec, declared: ConfigSpec, version: string): Difference[] {
  const compare = (config: ConfigSpec, action: Action) => {
    const comparable = (spec: ConfigSpec) => essentialsOf(machineConfig(spec, version, action));
    return digestDifferences(digestsOf(comparable(config)), comparable(declared));
  };
  if (actionOf(stored) === "join") return compare(stored, "join");
  // The first Machine also stays if its replacement would get the same settings, as far as `kubeadm init` has them.
  const { joinConfiguration, ...rest } = asJoining(stored);
  const { caCertPath } = declared.joinConfiguration ?? {};
  const likeReplacement = compare({ ...rest, joinConfiguration: { ...joinConfiguration, caCertPath } }, "join");
  return likeReplacement.length === 0 ? [] : compare(stored, "init");
}
