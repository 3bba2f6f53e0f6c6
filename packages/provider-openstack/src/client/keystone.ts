// Signing in, and the catalog.

import { ProviderError } from "@ironherd/core/provider";
import type { Auth, Credentials } from "./clouds-yaml.ts";
import { errorMessageIn, failure, type Transport } from "./http.ts";

/** Each service's catalog types, and how its URL becomes the root of its API, whatever prefix it has. */
const SERVICES = {
  compute: { types: ["compute"], version: /\/v2(\.1)?(\/[\da-f-]{32,36})?$/, root: "/v2.1" },
  network: { types: ["network"], version: /\/v2\.0$/, root: "/v2.0" },
  image: { types: ["image"], version: /\/v2(\.\d+)?$/, root: "/v2" },
  volume: { types: ["block-storage", "volumev3"], version: undefined, root: "/v3" },
  "load-balancer": { types: ["load-balancer"], version: /\/v2(\.0)?$/, root: "/v2/lbaas" },
};
export type Service = keyof typeof SERVICES;

export interface Token {
  id: string;
  projectID: string;
  region: string;
  lifetimeMs: number;
  roots: Partial<Record<Service, string>>;
}

interface Issued {
  issued_at: string;
  expires_at: string;
  project?: { id: string };
  catalog?: { type: string; endpoints: { interface: string; region_id?: string; region?: string; url: string }[] }[];
}

export const secretOf = (auth: Auth) =>
  "password" in auth ? auth.password : "token" in auth ? auth.token : auth.secret;

function requestFor(auth: Auth) {
  const methods = [auth.method];
  // An application credential has its project built in, and Keystone refuses any scope beside it.
  if (auth.method === "application_credential")
    return { identity: { methods, application_credential: { ...auth.credential, secret: auth.secret } } };
  const proof = auth.method === "token" ? { id: auth.token } : { user: { ...auth.user, password: auth.password } };
  return { identity: { methods, [auth.method]: proof }, scope: auth.project && { project: auth.project } };
}

function locate({ catalog = [] }: Issued, credentials: Credentials): Pick<Token, "region" | "roots"> {
  const offered = catalog.flatMap(({ type, endpoints }) =>
    endpoints
      .filter((one) => one.interface === credentials.interface)
      .map((one) => ({ type, url: one.url, region: one.region_id ?? one.region ?? "" })),
  );
  const regions = [...new Set(offered.filter(({ type }) => type === "compute").map(({ region }) => region))];
  const region = credentials.region ?? (regions.length === 1 ? regions[0] : undefined);
  if (region === undefined || !(regions.includes(region) || credentials.endpoints.compute)) {
    throw new ProviderError(
      "InvalidSpec",
      `Set region_name to a region with a ${credentials.interface} compute endpoint; the catalog has: ${regions.join(", ") || "none"}`,
    );
  }
  const roots = Object.entries(SERVICES).map(([service, { types, version, root }]) => {
    const overridden = types.map((type) => credentials.endpoints[type]).find(Boolean);
    const url = (overridden ?? offered.find((one) => one.region === region && types.includes(one.type))?.url)?.replace(
      /\/+$/,
      "",
    );
    if (!url || !/^https?:\/\//.test(url)) return [service, undefined];
    return [service, version ? url.replace(version, "") + root : /\/v3(\/|$)/.test(url) ? url : url + root];
  });
  return { region, roots: Object.fromEntries(roots) as Token["roots"] };
}

export async function signIn(transport: Transport, credentials: Credentials, signal: AbortSignal): Promise<Token> {
  const { authURL, auth } = credentials;
  const reply = await transport.send(
    { method: "POST", url: `${authURL}/auth/tokens`, body: { auth: requestFor(auth) } },
    signal,
  );
  // An application credential that has been deleted is "not found".
  if (reply.status === 404 && /application credential/i.test(errorMessageIn(reply) ?? ""))
    throw new ProviderError(
      "Unauthorized",
      `Keystone at ${authURL} no longer has the application credential in clouds.yaml`,
    );
  if (reply.status === 401)
    throw new ProviderError(
      "Unauthorized",
      `Keystone at ${authURL} refuses the credentials in clouds.yaml; check the secret, the domain and the project`,
    );
  const issued = reply.body?.token as Issued | undefined;
  if (!issued || !reply.subjectToken) throw failure(`sign in at ${authURL}`, reply, [secretOf(auth)]);
  if (!issued.project) throw new ProviderError("InvalidSpec", "clouds.yaml needs auth.project_name or auth.project_id");
  // A span, so that a clock that differs from Keystone's does no harm.
  const lifetimeMs = Date.parse(issued.expires_at) - Date.parse(issued.issued_at);
  return { id: reply.subjectToken, projectID: issued.project.id, lifetimeMs, ...locate(issued, credentials) };
}
