// Reads one cloud of a clouds.yaml. It is a tenant's data: nothing in it names a file that is read or a command that
// is run, and no error quotes it.

import { decodeText, messageOf, parseYamlDocument, ProviderError } from "@ironherd/core/provider";

export type Domain = { id: string } | { name: string };
export type Named = { id: string } | { name: string; domain: Domain };

export type Auth =
  | { method: "password"; user: Named; password: string; project?: Named }
  | { method: "token"; token: string; project?: Named }
  | { method: "application_credential"; credential: { id: string } | { name: string; user: Named }; secret: string };

export interface Credentials {
  /** Ends in `/v3`. */
  authURL: string;
  auth: Auth;
  region?: string;
  interface: string;
  verify: boolean;
  /** PEM. */
  cacert?: string;
  /** What the file asks for that is not done. */
  warning?: string;
  /** By service type, in place of the catalog's. */
  endpoints: Record<string, string>;
}

export const CACERT_REMEDY =
  "If the cloud has an authority of its own, put that certificate under the Secret's key cacert";

const UNREAD_CACERT = `clouds.yaml names a file as cacert, which is never read, so the system's authorities are used. ${CACERT_REMEDY}`;

type Settings = Map<string, unknown>;

function refuse(problem: string): never {
  throw new ProviderError("InvalidSpec", `clouds.yaml ${problem}`);
}

function textOf(bytes: Buffer, name: string): string {
  try {
    return decodeText(bytes, name);
  } catch (error) {
    return refuse(`cannot be read: ${messageOf(error)}`);
  }
}

function parse(text: string): unknown {
  try {
    return parseYamlDocument(text, "text");
  } catch (error) {
    return refuse(`cannot be read: ${messageOf(error)}; put unusual values in quotes`);
  }
}

const entriesOf = (value: unknown) =>
  Object.entries<unknown>((typeof value === "object" && value !== null ? value : {}) as Record<string, unknown>);

const settingsOf = (value: unknown): Settings =>
  new Map(
    entriesOf(value).flatMap(([key, field]) =>
      field === null || field === "" ? [] : [[key.replaceAll("-", "_"), field]],
    ),
  );

type Read = (...keys: string[]) => string | undefined;

function authOf(read: Read): Auth {
  const need = (key: string) => read(key) ?? refuse(`has no auth.${key}`);
  const domainAt = (prefix: string): Domain | undefined => {
    const [id, name] = [read(`${prefix}domain_id`), read(`${prefix}domain_name`)];
    return id ? { id } : name ? { name } : undefined;
  };
  const domainOf = (own: string, other: string) =>
    domainAt(own) ??
    domainAt("") ??
    domainAt(other) ?? { id: read("default_domain", "default_domain_id") ?? "default" };
  const user = (id = read("user_id")): Named =>
    id ? { id } : { name: need("username"), domain: domainOf("user_", "project_") };
  const [id, name] = [read("project_id", "tenant_id"), read("project_name", "tenant_name")];
  const project = id ? { id } : name ? { name, domain: domainOf("project_", "user_") } : undefined;

  const implied = read("application_credential_secret")
    ? "applicationcredential"
    : read("token")
      ? "token"
      : "password";
  const type = read("auth_type") ?? implied;
  switch (type.toLowerCase().replace(/^v3/, "").replace("_", "")) {
    case "password":
      return { method: "password", user: user(), password: need("password"), project };
    case "token":
      return { method: "token", token: need("token"), project };
    case "applicationcredential": {
      const byName = !read("application_credential_id") && read("application_credential_name");
      const credential = byName ? { name: byName, user: user() } : { id: need("application_credential_id") };
      return { method: "application_credential", credential, secret: need("application_credential_secret") };
    }
    default:
      return refuse(`has the auth_type ${type.slice(0, 40)}; use password, v3applicationcredential or token`);
  }
}

function webAddress(key: string, value: string | undefined): string {
  const url = value && URL.canParse(value) ? new URL(value) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) refuse(`needs an http or https address as ${key}`);
  return url.origin + url.pathname.replace(/\/+$/, "");
}

export function parseCloudsYaml(file: Buffer, cloudName: string, cacertFile?: Buffer): Credentials {
  const clouds = new Map(entriesOf(settingsOf(parse(textOf(file, "it"))).get("clouds")));
  if (!clouds.has(cloudName))
    refuse(`has no cloud called ${cloudName}; it has: ${[...clouds.keys()].join(", ") || "none"}`);
  const cloud = settingsOf(clouds.get(cloudName));
  const settings = new Map([...cloud, ...settingsOf(cloud.get("auth"))]);
  const read: Read = (...keys) => {
    const key = keys.find((candidate) => settings.has(candidate));
    const value = key && settings.get(key);
    return value === undefined || typeof value === "string" ? value : refuse(`needs text as ${key}; put it in quotes`);
  };

  const verify =
    !/^(false|no|off|0)$/i.test(read("verify") ?? "") && !/^(true|yes|on|1)$/i.test(read("insecure") ?? "");
  const cacert = (cacertFile && textOf(cacertFile, "the key cacert beside it").trim()) || undefined;
  if (cacert && !cacert.includes("-----BEGIN CERTIFICATE-----"))
    refuse("has a key cacert beside it that holds no PEM certificate");
  for (const key of ["cert", "key"])
    if (settings.has(key)) refuse(`names a file as ${key}: client certificates are not implemented`);
  if (settings.has("trust_id")) refuse("has a trust_id, which is not implemented; use an application credential");

  const [listed] = entriesOf(settings.get("regions")).map(([, one]) => settingsOf(one).get("name") ?? one);
  const overrides = [...settings.keys()].filter((key) => key.endsWith("_endpoint_override"));
  return {
    authURL: `${webAddress("auth.auth_url", read("auth_url")).replace(/\/v[23](\.\d+)?(\/auth\/tokens)?$/, "")}/v3`,
    auth: authOf(read),
    region: read("region_name") ?? (typeof listed === "string" ? listed : undefined),
    interface: (read("interface", "endpoint_type") ?? "public").replace(/URL$/, ""),
    verify,
    cacert,
    warning: read("cacert") && verify && !cacert ? UNREAD_CACERT : undefined,
    endpoints: Object.fromEntries(
      overrides.map((key) => [key.replace("_endpoint_override", "").replaceAll("_", "-"), webAddress(key, read(key))]),
    ),
  };
}
