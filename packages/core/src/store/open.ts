// Each store implementation is imported on first use: the Kubernetes client alone takes over half a second to load.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { InputError } from "../api/errors.ts";
import { Pod } from "../api/kinds/workload.ts";
import type { Environment } from "../api/manifest/substitute.ts";
import type { EmbeddedOptions } from "./embedded/embedded-store.ts";
import { ignoring } from "./errors.ts";
import { type ApiServer, inClusterUrl, SERVICE_ACCOUNT } from "./kubernetes/api-server.ts";
import type { CallOptions, Store } from "./store.ts";

export type StoreAddress =
  | { home: "embedded"; directory: string }
  /** With no files, the cluster that this process runs in. */
  | { home: "kubernetes"; kubeconfigs: string[]; context?: string };

export interface StoreChoice {
  state?: string;
  kubeconfig?: string;
  context?: string;
}

const STORE_FILE = "ironherd.db";

const homeOf = (env: Environment) => env.HOME || homedir();

export const userStateDirectory = (env: Environment) =>
  join(env.XDG_STATE_HOME || join(homeOf(env), ".local", "state"), "ironherd");

function kubeconfigsFor({ kubeconfig }: StoreChoice, env: Environment): string[] {
  const named = kubeconfig === undefined ? (env.KUBECONFIG ?? "").split(delimiter).filter(Boolean) : [kubeconfig];
  const missing = named.find((file) => !existsSync(file));
  const source = kubeconfig === undefined ? "KUBECONFIG" : "--kubeconfig";
  if (missing !== undefined) throw new InputError(`${source} names "${missing}", which does not exist`);
  return named.length > 0 ? named : [join(homeOf(env), ".kube", "config")].filter((file) => existsSync(file));
}

/** Chooses a cluster as kubectl does. The embedded store is the default only if kubectl would find no cluster. */
export function chooseStore(choice: StoreChoice, env: Environment): StoreAddress {
  const { state, context } = choice;
  if (state !== undefined) {
    if (choice.kubeconfig !== undefined || context !== undefined) {
      throw new InputError("--state chooses the embedded store, so it cannot go with --kubeconfig or --context");
    }
    if (state === "") throw new InputError("--state needs a folder");
    return { home: "embedded", directory: resolve(state) };
  }
  const kubeconfigs = kubeconfigsFor(choice, env);
  if (kubeconfigs.length > 0) return { home: "kubernetes", kubeconfigs, context };
  if (context !== undefined) throw new InputError(`--context ${context} was given, but there is no kubeconfig`);
  if (env.KUBERNETES_SERVICE_HOST && existsSync(`${SERVICE_ACCOUNT}/token`)) return { home: "kubernetes", kubeconfigs };
  return { home: "embedded", directory: userStateDirectory(env) };
}

/** Without a file, the store lives in memory. */
export async function openEmbeddedStore(file?: string, options?: EmbeddedOptions): Promise<Store> {
  const { EmbeddedStore } = await import("./embedded/embedded-store.ts");
  return new EmbeddedStore(file, options);
}

async function openKubernetesStore(server: ApiServer): Promise<Store> {
  const { KubernetesStore } = await import("./kubernetes/kubernetes-store.ts");
  return new KubernetesStore(server);
}

export const fileOf = ({ directory }: { directory: string }) => join(directory, STORE_FILE);

/** False for an embedded store that opening would create. */
export const storeExists = (address: StoreAddress) => address.home === "kubernetes" || existsSync(fileOf(address));

/** Commands use `openStore`, which also notices a copied state folder. */
export async function openHome(address: StoreAddress): Promise<Store> {
  if (address.home === "embedded") return openEmbeddedStore(fileOf(address));
  const { serverFromFiles, serverInCluster } = await import("./kubernetes/user-kubeconfig.ts");
  const { kubeconfigs, context } = address;
  return openKubernetesStore(kubeconfigs.length > 0 ? serverFromFiles(kubeconfigs, context) : serverInCluster());
}

/** Whether the cluster has this process's Pod, which the installed Deployment names in the environment. */
async function runsIn(store: Store, env: Environment, signal?: AbortSignal): Promise<boolean> {
  const { POD_NAMESPACE: namespace, POD_NAME: name, POD_UID: uid } = env;
  if (!namespace || !name || !uid) return false;
  const pod = await store.get(Pod, { namespace, name }, { signal }).catch(ignoring("Forbidden"));
  return pod?.metadata.uid === uid;
}

/**
 * Opens the cluster of a kubeconfig that came from a Secret, refusing one that names a command or a file. The cluster
 * that this process runs in is reached at its in-cluster address, since some balancers drop a connection that leads back
 * to its source. Only the address changes: the credentials and the authority are always the Secret's.
 */
export async function openTenantStore(
  kubeconfig: string,
  { env = {}, signal }: CallOptions & { env?: Environment } = {},
): Promise<Store> {
  const { serverFromTenantKubeconfig } = await import("./kubernetes/tenant-kubeconfig.ts");
  const server = serverFromTenantKubeconfig(kubeconfig);
  const isOwnAt = async (address: ApiServer) => {
    const store = await openKubernetesStore(address);
    return runsIn(store, env, signal).finally(() => store.close());
  };
  const inside = { ...server, url: inClusterUrl(env), proxyUrl: undefined };
  // The Secret may work only through a gateway with certificates and logins of its own.
  const switches = (await isOwnAt(server)) && (await isOwnAt(inside).catch(() => false));
  return openKubernetesStore(switches ? inside : server);
}
