import { isIPv6 } from "node:net";
import type { Environment } from "../../api/manifest/substitute.ts";

export interface Credentials {
  /** A list is sent as one header for each value. */
  headers: Record<string, string | string[]>;
  tls: {
    ca?: string | Buffer;
    cert?: string | Buffer;
    key?: string | Buffer;
    servername?: string;
    rejectUnauthorized?: boolean;
  };
}

/** How to reach one API server, and as whom. */
export interface ApiServer {
  url: string;
  proxyUrl?: string;
  /** The kubeconfig context that chose it. */
  context?: string;
  namespace?: string;
  /** Called again periodically and after a 401, so that credentials rotate without a restart. */
  credentials(): Promise<Credentials>;
}

/** Where a Pod finds its credentials. */
export const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** Where a Pod finds its cluster's API server. */
export function inClusterUrl(env: Environment): string {
  const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port = "443" } = env;
  return `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}
