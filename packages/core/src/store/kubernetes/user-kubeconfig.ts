// The operator's own kubeconfig, which is trusted: it may name files and run credential plugins.

import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import * as z from "zod";
import { InputError, messageOf } from "../../api/errors.ts";
import { isFields, withoutNulls } from "../../api/json.ts";
import { Limit } from "../../api/limits.ts";
import { decodeText } from "../../api/text.ts";
import { didYouMean } from "../../api/words.ts";
import { parseYamlDocument } from "../../api/yaml.ts";
import { type ApiServer, type Credentials, inClusterUrl, SERVICE_ACCOUNT } from "./api-server.ts";
import { impersonation, impersonationHeaders } from "./impersonation.ts";

const readText = (file: string) => decodeText(readFileSync(file));

function schemaIn(folder: string) {
  const text = z.string().optional();
  // A name may be a bare number. A token may not, because parsing it as a number could have changed its digits.
  const name = z.string().or(z.int().transform(String));
  const path = text.transform((file) => file && resolve(folder, file));
  const named = <Shape extends z.ZodRawShape>(shape: Shape) => z.array(z.object({ name, ...shape })).default([]);
  const cluster = z.object({
    server: text,
    "certificate-authority": path,
    "certificate-authority-data": text,
    "insecure-skip-tls-verify": z.boolean().optional(),
    "tls-server-name": text,
    "proxy-url": text,
  });
  const user = z.object({
    "client-certificate": path,
    "client-certificate-data": text,
    "client-key": path,
    "client-key-data": text,
    token: text,
    tokenFile: path,
    username: text,
    password: text,
    ...impersonation.shape,
    exec: z.looseObject({}).optional(),
    "auth-provider": z.looseObject({}).optional(),
  });
  return z.object({
    "current-context": name.optional(),
    contexts: named({ context: z.object({ cluster: name, user: name, namespace: name }).partial() }),
    clusters: named({ cluster }),
    users: named({ user: user.optional() }),
  });
}

type Config = z.infer<ReturnType<typeof schemaIn>>;
type Cluster = Partial<Config["clusters"][number]["cluster"]>;
type User = Partial<NonNullable<Config["users"][number]["user"]>>;

function readOne(file: string): Config {
  try {
    const document = withoutNulls(parseYamlDocument(readText(file), "1.2", Limit.tokens)) ?? {};
    if (!isFields(document)) throw new Error("it is not a mapping");
    const { data, error } = schemaIn(dirname(file)).safeParse(document);
    if (data) return data;
    throw new Error(`${z.core.toDotPath(error.issues[0]?.path ?? [])} is missing or malformed`);
  } catch (error) {
    // The lines after the first may quote the file, keys and tokens included.
    throw new InputError(`${file} is not a kubeconfig: ${messageOf(error).split("\n")[0]}`);
  }
}

/** As in kubectl, the first file to define a name wins. */
const entryCalled = <Entry extends { name: string }>(name: string | undefined, entries: Entry[]) =>
  entries.find((entry) => entry.name === name);

/** Runs a credential plugin. Only this imports the client library, which takes a second to load. */
async function fromPlugin({ exec, "auth-provider": authProvider }: User, server = ""): Promise<Credentials> {
  if (!exec && !authProvider) return { headers: {}, tls: {} };
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const config = new KubeConfig();
  config.loadFromClusterAndUser({ name: "", server, skipTLSVerify: false }, { name: "", exec, authProvider });
  const options: Credentials["tls"] & Partial<Pick<Credentials, "headers">> = {};
  await config.applyToHTTPSOptions(options);
  return { headers: options.headers ?? {}, tls: { cert: options.cert, key: options.key } };
}

const pem = (file?: string, data?: string) =>
  file ? readFileSync(file) : data ? Buffer.from(data, "base64") : undefined;

async function credentialsOf(cluster: Cluster, user: User = {}): Promise<Credentials> {
  const plugin = await fromPlugin(user, cluster.server);
  const token = user.tokenFile ? readText(user.tokenFile).trim() : user.token;
  const basic = user.username && Buffer.from(`${user.username}:${user.password}`).toString("base64");
  return {
    headers: {
      ...plugin.headers,
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(basic && { Authorization: `Basic ${basic}` }),
      ...impersonationHeaders(user),
    },
    tls: {
      ca: pem(cluster["certificate-authority"], cluster["certificate-authority-data"]),
      cert: plugin.tls.cert ?? pem(user["client-certificate"], user["client-certificate-data"]),
      key: plugin.tls.key ?? pem(user["client-key"], user["client-key-data"]),
      servername: cluster["tls-server-name"],
      rejectUnauthorized: cluster["insecure-skip-tls-verify"] ? false : undefined,
    },
  };
}

export function serverFromFiles(files: readonly string[], chosen?: string): ApiServer {
  const configs = files.map(readOne);
  const name = chosen ?? configs.map((config) => config["current-context"]).find(Boolean);
  if (!name)
    throw new InputError(`${files.join(", ")} has no current context: choose one with --context, or use --state`);
  const contexts = configs.flatMap((config) => config.contexts);
  const { context } = entryCalled(name, contexts) ?? {};
  if (!context) {
    const names = contexts.map((entry) => entry.name);
    throw new InputError(`the kubeconfig has no context "${name}"${didYouMean(name, names)}`);
  }
  const clusters = configs.flatMap((config) => config.clusters);
  const { cluster } = entryCalled(context.cluster, clusters) ?? {};
  if (!cluster?.server || !URL.canParse(cluster.server))
    throw new InputError(`the context "${name}" names no cluster with a valid server address`);
  // Only the user is read again: an edit elsewhere must not redirect a running process to another cluster.
  const users = () => files.flatMap((file) => readOne(file).users);
  return {
    url: cluster.server.replace(/\/$/, ""),
    proxyUrl: cluster["proxy-url"],
    context: name,
    namespace: context.namespace || undefined,
    credentials: async () => credentialsOf(cluster, entryCalled(context.user, users())?.user),
  };
}

export function serverInCluster(): ApiServer {
  const cluster = { "certificate-authority": `${SERVICE_ACCOUNT}/ca.crt` };
  return {
    url: inClusterUrl(process.env),
    namespace: readText(`${SERVICE_ACCOUNT}/namespace`).trim(),
    credentials: () => credentialsOf(cluster, { tokenFile: `${SERVICE_ACCOUNT}/token` }),
  };
}
