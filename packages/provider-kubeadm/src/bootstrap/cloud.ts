// Adds a cluster's cloud config to a spec, at the last moment: as it is not declared there, editing it rolls nothing.

import type { CloudFacts } from "@ironherd/core/provider";
import type { ConfigSpec } from "../api/config.ts";
import type { Args, NodeSettings } from "../api/kubeadm.ts";

/** What the user has set stands. */
function withFlags(own: Args, flags: Record<string, string>): Args {
  const added = Object.entries(flags).filter(([name]) => !own?.some((arg) => arg.name === name));
  return added.length === 0 ? own : [...(own ?? []), ...added.map(([name, value]) => ({ name, value }))];
}

export function withCloud(spec: ConfigSpec, cloud: CloudFacts | undefined, version: string): ConfigSpec {
  if (!cloud) return spec;
  const flags = cloud.flags(version);
  const { clusterConfiguration: cluster = {}, files = [] } = spec;
  const node = <Settings extends NodeSettings>(own: Settings | undefined) => {
    const kubeletExtraArgs = withFlags(own?.nodeRegistration?.kubeletExtraArgs, flags.kubelet);
    return { ...own, nodeRegistration: { ...own?.nodeRegistration, kubeletExtraArgs } };
  };
  const component = (name: "apiServer" | "controllerManager") => ({
    ...cluster[name],
    extraArgs: withFlags(cluster[name]?.extraArgs, flags[name]),
  });
  // Encoded, so that cloud-init takes nothing in it for a placeholder.
  const file = cloud.file && {
    path: cloud.file.path,
    content: Buffer.from(cloud.file.content).toString("base64"),
    encoding: "base64" as const,
    owner: "root:root",
    permissions: "0644",
  };
  return {
    ...spec,
    files: file && !files.some(({ path }) => path === file.path) ? [...files, file] : files,
    initConfiguration: node(spec.initConfiguration),
    joinConfiguration: node(spec.joinConfiguration),
    clusterConfiguration: {
      ...cluster,
      apiServer: component("apiServer"),
      controllerManager: component("controllerManager"),
    },
  };
}
