import {
  type CallResult,
  type Client,
  type ProviderEnvironment,
  ProviderError,
  Secret,
  secretBytes,
} from "@ironherd/core/provider";
import type { BareMetalHost } from "../api/host.ts";
import { HostAnnotation } from "../api/names.ts";
import { parseBmcAddress } from "./address.ts";
import type { Bmc, Credentials } from "./bmc.ts";
import { Ipmi } from "./ipmi.ts";

/** Always from the host's own namespace. */
export const readBmcSecret = async (objects: Client, { metadata, spec }: BareMetalHost) =>
  spec.bmc && objects.get(Secret, { namespace: metadata.namespace, name: spec.bmc.credentialsName });

function credentialsIn(secret: Secret | undefined, name: string | undefined): Credentials {
  if (!secret) throw new ProviderError("InvalidSpec", `The Secret ${name} does not exist`);
  const [username, password, authority] = ["username", "password", "ca.crt"].map(
    (key) => secretBytes(secret, key)?.toString().trim() || undefined,
  );
  if (!username || !password)
    throw new ProviderError("InvalidSpec", `The Secret ${name} needs the keys "username" and "password"`);
  if (/\p{Cc}/u.test(username + password))
    throw new ProviderError("InvalidSpec", `The credentials in the Secret ${name} hold a control character`);
  return { username, password, authority };
}

export interface ConnectOptions {
  secret: Secret | undefined;
  manager: ProviderEnvironment;
  signal: AbortSignal;
}

async function connect({ metadata, spec }: BareMetalHost, { secret, manager, signal }: ConnectOptions): Promise<Bmc> {
  const address = parseBmcAddress(spec.bmc?.address ?? "");
  if ("problem" in address) throw new ProviderError("InvalidSpec", `spec.bmc.address ${address.problem}`);
  const credentials = credentialsIn(secret, spec.bmc?.credentialsName);
  const intercept: ProviderEnvironment["intercept"] =
    manager.intercept &&
    (({ action, detail }) =>
      manager.intercept?.({ action, detail: `host ${metadata.namespace}/${metadata.name}: ${detail}` }));
  if (address.protocol === "ipmi") {
    const remembered = metadata.annotations?.[HostAnnotation.cipherSuite];
    return new Ipmi({ address, credentials, remembered, path: manager.env.PATH, signal, intercept });
  }
  // Every command loads this provider, and few of them need axios.
  const { Redfish } = await import("./redfish/redfish.ts");
  return Redfish.open({
    address,
    credentials,
    signal,
    clock: manager.clock,
    intercept,
    verify: spec.bmc?.disableCertificateVerification !== true,
  });
}

/** A BMC has room for few sessions, so none outlasts the work that it was opened for. */
export async function withBmc<T>(
  host: BareMetalHost,
  options: ConnectOptions,
  work: (bmc: Bmc) => Promise<T>,
): Promise<T> {
  let bmc: Bmc | undefined;
  let result: CallResult = "error";
  try {
    const value = await work((bmc = await connect(host, options)));
    result = "ok";
    return value;
  } finally {
    options.manager.countCall?.("baremetal", result);
    await bmc?.close();
  }
}
