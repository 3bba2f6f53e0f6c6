// The operator's own kubeconfig, which is trusted: it may name files and run credential plugins.

import type { RequestOptions } from "node:https";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { InputError, messageOf } from "../../api/errors.ts";
import { didYouMean } from "../../api/words.ts";
import type { ApiServer, Credentials } from "./api-server.ts";

function readOne(file: string): KubeConfig {
  const config = new KubeConfig();
  try {
    config.loadFromFile(file);
  } catch (error) {
    // The lines after the first quote the file, keys and tokens included.
    throw new InputError(`${file} is not a kubeconfig: ${messageOf(error).split("\n")[0]}`);
  }
  return config;
}

/** As in kubectl, the first file to define a name wins, which is also the entry that a look-up finds. */
function merged(files: readonly string[]) {
  const configs = files.map(readOne);
  return {
    clusters: configs.flatMap((config) => config.clusters),
    users: configs.flatMap((config) => config.users),
    contexts: configs.flatMap((config) => config.contexts),
    currentContext: configs.find((config) => config.currentContext)?.currentContext ?? "",
  };
}

async function credentialsOf(config: KubeConfig): Promise<Credentials> {
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key, servername, rejectUnauthorized } = options;
  const basic = options.auth && { Authorization: `Basic ${Buffer.from(options.auth).toString("base64")}` };
  return {
    headers: { ...(options.headers as Credentials["headers"]), ...basic },
    tls: { ca, cert, key, servername, rejectUnauthorized } as Credentials["tls"],
  };
}

function serverOf(config: KubeConfig, reload?: () => void): ApiServer {
  const context = config.getContextObject(config.currentContext);
  const cluster = config.getCurrentCluster();
  if (!context) {
    const hint = didYouMean(
      config.currentContext,
      config.contexts.map(({ name }) => name),
    );
    throw new InputError(`the kubeconfig has no context "${config.currentContext}"${hint}`);
  }
  if (!cluster || !URL.canParse(cluster.server)) {
    throw new InputError(`the context "${context.name}" names no cluster with a valid server address`);
  }
  return {
    url: cluster.server,
    proxyUrl: cluster.proxyUrl,
    context: context.name,
    namespace: context.namespace,
    credentials: async () => {
      reload?.();
      return credentialsOf(config);
    },
  };
}

export function serverFromFiles(files: readonly string[], context?: string): ApiServer {
  const config = new KubeConfig();
  const loaded = merged(files);
  const currentContext = context ?? loaded.currentContext;
  if (!currentContext) {
    throw new InputError(`${files.join(", ")} has no current context: choose one with --context, or use --state`);
  }
  config.loadFromOptions({ ...loaded, currentContext });
  // Only the users are read again: an edit elsewhere must not redirect a running process to another cluster.
  return serverOf(config, () => {
    config.users = merged(files).users;
  });
}

export function serverInCluster(): ApiServer {
  const config = new KubeConfig();
  config.loadFromCluster();
  return serverOf(config);
}
