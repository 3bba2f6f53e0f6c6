export interface Credentials {
  headers: Record<string, string>;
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
