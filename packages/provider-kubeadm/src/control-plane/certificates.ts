// When a Machine's certificates expire. kubeadm issues them together, so the API server's stands for all.

import { once } from "node:events";
import type { Duplex } from "node:stream";
import { connect } from "node:tls";
import {
  type ControlPlaneContext,
  ExpiringCache,
  messageOf,
  type ProviderEnvironment,
  withTimeout,
} from "@ironherd/core/provider";
import { KubeadmConfig } from "../api/kinds.ts";
import { annotatedPort, declaredPort } from "../bootstrap/bind-port.ts";
import { CERTIFICATES_EXPIRY, expiryOn, type Origin } from "./origin.ts";
import { SYSTEM } from "./workload-kinds.ts";

const COMMON_NAME = "kube-apiserver";
const TIMEOUT_MS = 5_000;
const RETRY_MS = 300_000;

async function servedExpiry(socket: Duplex, signal: AbortSignal): Promise<Date> {
  // Nothing is sent, and a certificate that has expired must be read too.
  const secure = connect({ socket, rejectUnauthorized: false });
  try {
    await once(secure, "secureConnect", { signal });
    const { subject, valid_to: end } = secure.getPeerCertificate();
    if (subject.CN !== COMMON_NAME) throw new Error(`it does not serve kubeadm's certificate for ${COMMON_NAME}`);
    return new Date(end);
  } finally {
    secure.destroy();
    socket.destroy();
  }
}

/** For `host.once`: recent reads, so that one which keeps timing out does not delay every step. */
const recentReads = ({ clock }: ProviderEnvironment) => new ExpiringCache<Date | undefined>(clock);

/** Reads the certificate of a Machine whose API server is ready, unless its KubeadmConfig has the date already. */
export async function recordExpiry(context: ControlPlaneContext, { machine, config }: Origin): Promise<void> {
  const { host, objects, cluster, workload, clock, signal, log } = context;
  if (!config || expiryOn(config) !== undefined || workload.state !== "connected" || !workload.store.forward) return;
  const pod = { namespace: SYSTEM, name: `kube-apiserver-${machine.status?.nodeRef?.name}` };
  const port = declaredPort(config.spec) ?? annotatedPort(machine, cluster);
  const read = () =>
    withTimeout(clock, TIMEOUT_MS, signal, async (limit) =>
      servedExpiry(await workload.store.forward!(pod, port, { signal: limit }), limit),
    ).catch((error: unknown) => {
      signal.throwIfAborted();
      log.warn({}, `cannot read the certificate of Pod ${pod.name}: ${messageOf(error)}`);
      return undefined;
    });
  const key = `${config.metadata.uid}/${config.metadata.resourceVersion}`;
  const expiry = await host.once(recentReads).get(key, read, { maxAgeMs: RETRY_MS });
  const annotations = { [CERTIFICATES_EXPIRY]: expiry?.toISOString().replace(/\.\d+/, "") };
  if (expiry) await objects.patch(KubeadmConfig, config, { metadata: { annotations } });
}

export async function warnOfBadExpiry({ event }: ControlPlaneContext, { machine, config }: Origin): Promise<void> {
  for (const object of config ? [machine, config] : [machine]) {
    if (object.metadata.annotations?.[CERTIFICATES_EXPIRY] === undefined || expiryOn(object) !== undefined) continue;
    const message = `The annotation ${CERTIFICATES_EXPIRY} of ${object.kind} ${object.metadata.name} is ignored: it must be a time such as 2030-01-31T00:00:00Z`;
    await event({ type: "Warning", reason: "InvalidCertificatesExpiry", message });
  }
}
