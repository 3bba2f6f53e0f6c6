import type { CloudFacts } from "../../../sdk/platform.ts";

export const CLOUD_CONFIG_KEY = "cloud.conf";
export const CLOUD_CONFIG_PATH = `/etc/kubernetes/${CLOUD_CONFIG_KEY}`;

/** From this version on, the API server does not start with the flag. */
const API_SERVER_DROPPED_IT = 33;

/**
 * Only the cloud controller gets `--cloud-config`: the other components use the external provider, and newer versions
 * reject the flag. An unknown version gets the flags that every version accepts.
 */
export function cloudFlags(cloud: string, version: string | undefined): ReturnType<CloudFacts["flags"]> {
  const external = { "cloud-provider": "external" };
  const minor = Number(/^v?1\.(\d+)\./.exec(version ?? "")?.[1] ?? Infinity);
  return {
    kubelet: external,
    apiServer: minor < API_SERVER_DROPPED_IT ? external : {},
    controllerManager: external,
    cloudControllerManager: { "cloud-provider": cloud, "cloud-config": CLOUD_CONFIG_PATH },
  };
}
