// The webhook's certificate authority. All replicas share it through a Secret, and each issues its own certificate.

import { X509Certificate } from "node:crypto";
import { crdNameOf, hasEarlierVersions } from "../../api/crd.ts";
import { readJson, valueAt } from "../../api/json.ts";
import { CustomResourceDefinition, Secret, secretBytes } from "../../api/kinds/builtin.ts";
import { isIronherds } from "../../api/meta.ts";
import type { KeyPair } from "../../pki.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { ignoring } from "../../store/errors.ts";
import { pinnedTo, type Store } from "../../store/store.ts";

const DAY_MS = 86_400_000;
const AUTHORITY_DAYS = 3_650;
/** The next authority is published a year before it signs anything, so the API server always trusts every replica. */
const SUCCESSOR_DAYS = 730;
const RETIREMENT_DAYS = 365;
const SERVING_DAYS = 30;
const KEY = "authorities.json";
const algorithm = "ECDSA-P256";

export interface CertificateOptions {
  store: Store;
  registry: KindRegistry;
  /** Where the Secret is kept. */
  systemNamespace: string;
  signal: AbortSignal;
}

const daysLeft = ({ certificate }: KeyPair, now: number) =>
  (Date.parse(new X509Certificate(certificate).validTo) - now) / DAY_MS;

/** Returns the authorities, oldest first, adding one if it is due. Throws a conflict if another replica was first. */
async function keepAuthorities({ store, systemNamespace: namespace, signal }: CertificateOptions, now: number) {
  const metadata = { namespace, name: "ironherd-webhook" };
  const secret = await store.get(Secret, metadata, { signal });
  const stored = readJson<KeyPair[]>(secretBytes(secret, KEY)?.toString() ?? "[]");
  if (!Array.isArray(stored)) throw new Error(`the Secret ${namespace}/${metadata.name} is damaged: delete it`);
  const valid = stored.filter((authority) => daysLeft(authority, now) > 0);
  if (valid.some((authority) => daysLeft(authority, now) > SUCCESSOR_DAYS)) return valid;

  const { newAuthority } = await import("../../pki.ts");
  const successor = await newAuthority(`ironherd-webhook-${now}`, { now, days: AUTHORITY_DAYS, algorithm });
  const authorities = [...valid, successor];
  const data = { [KEY]: Buffer.from(JSON.stringify(authorities)).toString("base64") };
  if (secret) await store.patch(Secret, metadata, pinnedTo(secret, { data }), { signal });
  else await store.create(Secret, { metadata, data }, { signal });
  return authorities;
}

interface ClientConfig {
  url?: string;
  service?: { namespace: string; name: string };
  caBundle?: string;
}

/** Writes the CA bundle into Ironherd's own CRDs, and returns the host names that the API server will call. */
async function publishBundle({ store, registry, signal }: CertificateOptions, authorities: KeyPair[]) {
  const caBundle = Buffer.from(authorities.map(({ certificate }) => certificate).join("")).toString("base64");
  const patch = { spec: { conversion: { webhook: { clientConfig: { caBundle } } } } };
  const hosts = registry.kinds.filter(hasEarlierVersions).map(async (kind) => {
    const ref = { name: crdNameOf(kind) };
    const crd = await store.get(CustomResourceDefinition, ref, { signal }).catch(ignoring("NotFound"));
    const client = valueAt(crd, ["spec", "conversion", "webhook", "clientConfig"]) as ClientConfig | undefined;
    if (!crd || !client || !isIronherds(crd)) return [];
    if (client.caBundle !== caBundle) await store.patch(CustomResourceDefinition, ref, patch, { signal });
    const { service, url = "" } = client;
    return [service ? `${service.name}.${service.namespace}.svc` : new URL(url).hostname.replaceAll(/[[\]]/g, "")];
  });
  return [...new Set((await Promise.all(hosts)).flat())].toSorted();
}

export interface Serving extends KeyPair {
  /** The signer and hosts that it was issued for. It is reissued when they change. */
  basis: string;
}

/** The certificate to serve with from now on. Undefined while no CRD calls the webhook. */
export async function renewServing(options: CertificateOptions, present: Serving | undefined, now: number) {
  const authorities = await keepAuthorities(options, now);
  const hosts = await publishBundle(options, authorities);
  const signer = authorities.find((authority) => daysLeft(authority, now) > RETIREMENT_DAYS)!;
  const basis = [signer.certificate, ...hosts].join();
  if (hosts.length === 0 || (present?.basis === basis && daysLeft(present, now) > SERVING_DAYS / 2)) return present;
  const { newServer } = await import("../../pki.ts");
  return { ...(await newServer(signer, hosts, { now, days: SERVING_DAYS, algorithm })), basis };
}
