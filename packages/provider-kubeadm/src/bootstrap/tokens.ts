// Bootstrap tokens: Secrets in the workload cluster, which its controller manager deletes once they have expired.

import { randomInt } from "node:crypto";
import { type BootstrapContext, Secret, secretBytes, type Waiting } from "@ironherd/core/provider";
import { encode } from "../pki/secrets.ts";

const LIFE_MS = 15 * 60_000;
const RENEW_AFTER_MS = LIFE_MS / 3;

const randomWord = (length: number) => Array.from({ length }, () => randomInt(36).toString(36)).join("");

export const newToken = () => `${randomWord(6)}.${randomWord(16)}`;

/** Also brings back a token that expired while no manager was running. */
export async function renewToken(token: string, context: BootstrapContext): Promise<{ againInMs: number } | Waiting> {
  const workload = context.workload();
  if (workload.state === "connecting") return { waitingFor: "Connecting to the cluster" };
  if (workload.state === "disconnected") return { waitingFor: `Cannot give the cluster a token: ${workload.reason}` };

  const [id = "", secret = ""] = token.split(".");
  const ref = { namespace: "kube-system", name: `bootstrap-token-${id}` };
  const existing = await workload.objects.fetch(Secret, ref);
  const now = context.clock.now();
  const renewedAt = Date.parse(secretBytes(existing, "expiration")?.toString() ?? "") - LIFE_MS;
  if (now < renewedAt + RENEW_AFTER_MS) return { againInMs: renewedAt + RENEW_AFTER_MS - now };

  const fields = {
    "token-id": id,
    "token-secret": secret,
    expiration: new Date(now + LIFE_MS).toISOString().replace(/\.\d+/, ""),
    "usage-bootstrap-authentication": "true",
    "usage-bootstrap-signing": "true",
    "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    description: `For Machine ${context.machine.name}`,
  };
  const data = Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, encode(value)]));
  if (existing) await workload.objects.patch(Secret, existing, { data: { expiration: data.expiration } });
  else await workload.objects.create(Secret, { metadata: ref, type: "bootstrap.kubernetes.io/token", data });
  return { againInMs: RENEW_AFTER_MS };
}
