import type { BootstrapContext } from "@ironherd/core/provider";
import type { ConfigSpec } from "../api/config.ts";
import { isEmpty, prune } from "../api/prune.ts";
import { readKeyPair } from "../pki/secrets.ts";
import type { File } from "./boot.ts";
import { addressOf } from "./documents.ts";
import { toYaml } from "./yaml.ts";

/** The kubeconfig with which `kubeadm join` finds its cluster, where the spec declares its content. */
export async function discoveryFiles(spec: ConfigSpec, { objects, cluster }: BootstrapContext): Promise<File[]> {
  const { kubeConfigPath: path, kubeConfig = {} } = spec.joinConfiguration?.discovery?.file ?? {};
  if (!path || isEmpty(prune(kubeConfig))) return [];
  const { cluster: given = {}, user: { authProvider, exec } = {} } = kubeConfig;
  // A client refuses a kubeconfig that both skips the check and names an authority.
  const own = given.insecureSkipTLSVerify ? "" : btoa((await readKeyPair(objects, cluster, "ca")).certificate);
  const server = {
    server: given.server ?? `https://${addressOf(cluster.spec)}`,
    "certificate-authority-data": given.certificateAuthorityData || own,
    "insecure-skip-tls-verify": given.insecureSkipTLSVerify,
    "tls-server-name": given.tlsServerName,
    "proxy-url": given.proxyURL,
  };
  const user = {
    "auth-provider": authProvider,
    exec: exec && { apiVersion: "client.authentication.k8s.io/v1", interactiveMode: "Never", ...exec },
  };
  const name = "default";
  const document = prune({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: server }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  });
  return [{ path, content: Buffer.from(toYaml(document)), owner: "root:root", permissions: "0640" }];
}
