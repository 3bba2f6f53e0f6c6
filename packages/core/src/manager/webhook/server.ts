import { once, setMaxListeners } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { messageOf } from "../../api/errors.ts";
import { MIB, readAtMost } from "../../api/limits.ts";
import { qualifiedKind } from "../../api/meta.ts";
import type { GroupKind, Manifest } from "../../api/object.ts";
import { type Clock, sleep, systemClock } from "../../runtime/clock.ts";
import { type Logger, silentLogger } from "../../runtime/logger.ts";
import type { KindRegistry } from "../../sdk/provider.ts";
import { isStoreError } from "../../store/errors.ts";
import { type CertificateOptions, renewServing, type Serving } from "./certificates.ts";
import { contractVersions } from "./contracts.ts";
import { convertObject } from "./versions.ts";

export interface WebhookOptions extends Omit<CertificateOptions, "signal"> {
  /** All of this machine's addresses unless set. */
  host?: string;
  port: number;
  clock?: Clock;
  log?: Logger;
}

export interface Webhook {
  readonly port: number;
  /** It has a certificate that the API server has been told to trust. */
  readonly ready: boolean;
  stop(): Promise<void>;
}

/** GitOps may reapply a CRD without its CA bundle, so the CRDs are checked far more often than certificates expire. */
const CHECK_MS = 60_000;
const RETRY_MS = 1_000;
/** The API server sends a whole list in one review. */
const MAX_REVIEW_BYTES = 128 * MIB;

interface Review {
  apiVersion: string;
  request: { uid: string; desiredAPIVersion: string; objects: Manifest[] };
}

type Convert = (object: Manifest, apiVersion: string) => Promise<Manifest>;

/** A first conversion shows which foreign kinds the object refers to, and a second has their versions. */
function converter(registry: KindRegistry, versionOf: ReturnType<typeof contractVersions>): Convert {
  return async (object, apiVersion) => {
    const foreign: GroupKind[] = [];
    const converted = convertObject(registry, object, apiVersion, (kind) => void foreign.push(kind));
    if (foreign.length === 0) return converted;
    const versions = new Map<string, string | undefined>();
    for (const kind of foreign) versions.set(qualifiedKind(kind), await versionOf(kind));
    return convertObject(registry, object, apiVersion, (kind) => versions.get(qualifiedKind(kind)));
  };
}

async function answer(convert: Convert, { apiVersion, request: { uid, desiredAPIVersion, objects } }: Review) {
  const reply = (response: object) => ({ apiVersion, kind: "ConversionReview", response: { uid, ...response } });
  try {
    const convertedObjects = [];
    for (const object of objects) convertedObjects.push(await convert(object, desiredAPIVersion));
    return reply({ convertedObjects, result: { status: "Success" } });
  } catch (error) {
    return reply({ result: { status: "Failure", message: messageOf(error) } });
  }
}

async function handle(convert: Convert, request: IncomingMessage, response: ServerResponse): Promise<void> {
  try {
    const body = await readAtMost(request, MAX_REVIEW_BYTES);
    if (!body) return void response.writeHead(413).end();
    const review = await answer(convert, JSON.parse(body.toString()) as Review);
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(review));
  } catch {
    response.writeHead(400).end("not a ConversionReview\n");
  }
}

/** Converts between versions for the API server. It needs no lease, so every replica serves it. */
export async function startWebhook(options: WebhookOptions): Promise<Webhook> {
  const { store, registry, host, port, clock = systemClock, log = silentLogger } = options;
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const { signal } = stopping;
  const convert = converter(registry, contractVersions(store, clock, signal));
  const server = createServer((request, response) => void handle(convert, request, response));
  await once(server.listen(port, host), "listening");
  let serving: Serving | undefined;

  async function renew(): Promise<void> {
    while (!signal.aborted) {
      const next = await renewServing({ ...options, signal }, serving, clock.now()).catch((error: unknown) => {
        if (!signal.aborted && !isStoreError(error, "Conflict", "AlreadyExists"))
          log.warn({}, `cannot renew the webhook's certificate: ${messageOf(error)}`);
        return serving;
      });
      if (next && next !== serving) server.setSecureContext({ cert: next.certificate, key: next.key });
      serving = next;
      await sleep(clock, serving ? CHECK_MS : RETRY_MS, signal);
    }
  }
  const renewing = renew();

  return {
    port: (server.address() as AddressInfo).port,
    get ready() {
      return serving !== undefined;
    },
    async stop() {
      stopping.abort();
      server.close().closeAllConnections();
      await renewing;
    },
  };
}
