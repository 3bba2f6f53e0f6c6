// A kubeconfig from a Secret is a tenant's data: it must never make the manager run a command or read a file.

import * as z from "zod";
import { InputError, messageOf } from "../../api/errors.ts";
import { withoutNulls } from "../../api/json.ts";
import { parseYamlDocument } from "../../api/yaml.ts";
import type { ApiServer, Credentials } from "./api-server.ts";
import { impersonation, impersonationHeaders } from "./impersonation.ts";

const pem = z
  .string()
  .transform((encoded) => Buffer.from(encoded, "base64"))
  .optional();

const cluster = z.looseObject({
  server: z.url({ protocol: /^https?$/ }),
  "certificate-authority-data": pem,
  "tls-server-name": z.string().optional(),
  "insecure-skip-tls-verify": z.boolean().optional(),
  "proxy-url": z.url({ protocol: /^(https?|socks5)$/ }).optional(),
});

const user = z.looseObject({
  ...impersonation.shape,
  token: z.string().optional(),
  "client-certificate-data": pem,
  "client-key-data": pem,
});

const kubeconfig = z.object({
  "current-context": z.string().optional(),
  clusters: z.array(z.object({ name: z.string(), cluster })),
  users: z.array(z.object({ name: z.string(), user: user.default({}) })).default([]),
  contexts: z.array(
    z.object({ name: z.string(), context: z.object({ cluster: z.string(), user: z.string().optional() }) }),
  ),
});

const REFUSED = ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "certificate-authority"];

function read(text: string): unknown {
  try {
    return withoutNulls(parseYamlDocument(text, "1.2"));
  } catch (error) {
    throw new InputError(`it is not a kubeconfig: ${messageOf(error)}`);
  }
}

/** No message quotes the text, which holds keys. */
function parse(text: string) {
  const parsed = kubeconfig.safeParse(read(text));
  if (parsed.success) return parsed.data;
  const field = parsed.error.issues[0]?.path.join(".");
  throw new InputError(`it is not a kubeconfig${field ? `: ${field} is missing or malformed` : ""}`);
}

function currentContext(text: string) {
  const config = parse(text);
  const current = config["current-context"];
  const chosen =
    current || config.contexts.length > 1 ? config.contexts.find(({ name }) => name === current) : config.contexts[0];
  const server = config.clusters.find(({ name }) => name === chosen?.context.cluster)?.cluster;
  if (!chosen || !server) throw new InputError("its current-context leads to no cluster");
  const login = config.users.find(({ name }) => name === chosen.context.user)?.user ?? {};

  const refused = REFUSED.find((field) => server[field] || login[field]);
  if (refused) {
    throw new InputError(`it uses "${refused}", and a Secret may not name a command or a file: embed the credentials`);
  }
  return { server, login };
}

/** Throws if the kubeconfig cannot be used. */
export const authorityInTenantKubeconfig = (text: string) => currentContext(text).server["certificate-authority-data"];

export function serverFromTenantKubeconfig(text: string): ApiServer {
  const { server, login } = currentContext(text);
  const credentials: Credentials = {
    headers: { ...(login.token && { authorization: `Bearer ${login.token.trim()}` }), ...impersonationHeaders(login) },
    tls: {
      ca: server["certificate-authority-data"],
      cert: login["client-certificate-data"],
      key: login["client-key-data"],
      servername: server["tls-server-name"],
      rejectUnauthorized: !server["insecure-skip-tls-verify"],
    },
  };
  return { url: server.server, proxyUrl: server["proxy-url"], credentials: () => Promise.resolve(credentials) };
}
