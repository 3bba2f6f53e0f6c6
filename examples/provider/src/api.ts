// The calls to Acme's HTTP API. Nothing here retries: the engine does, and knows when that is safe.

import { type Context, ProviderError, type ProviderFailure } from "@ironherd/core/provider";

export interface Server {
  id: string;
  state: "pending" | "running";
  address: string;
  labels: Record<string, string | undefined>;
}

export type Balancer = { id: string; host: string; members: string[] };

/** Each of these promises that nothing was made. Any other failure leaves a create in doubt. */
const REFUSALS: Record<number, ProviderFailure> = {
  400: "InvalidSpec",
  401: "Unauthorized",
  409: "NoCapacity",
  429: "Throttled",
};

function cloudApi(url: string, token: string, signal: AbortSignal) {
  /** Undefined for what is not found. */
  async function call<T>(method: string, path: string, body?: object): Promise<T | undefined> {
    const headers = { authorization: `Bearer ${token}` };
    const reply = await fetch(url + path, { method, headers, body: JSON.stringify(body), signal });
    if (reply.ok) return (await reply.json()) as T;
    if (reply.status === 404) return undefined;
    throw new ProviderError(REFUSALS[reply.status] ?? "Transient", `Acme answered ${method} with ${reply.status}`);
  }
  /** For calls whose empty answer would be taken for proof. */
  const sure = async <T>(answer: Promise<T | undefined>) =>
    (await answer) ?? Promise.reject(new Error(`${url} is not Acme`));
  return {
    account: () => sure(call<{ id: string }>("GET", "/account")),
    latestImage: () => sure(call<{ id: string }>("GET", "/images/latest")),
    servers: (label: string, value = "") =>
      sure(call<Server[]>("GET", `/servers?${new URLSearchParams({ label, value }).toString()}`)),
    server: (id: string) => call<Server>("GET", `/servers/${encodeURIComponent(id)}`),
    launch: (request: object) => sure(call<Server>("POST", "/servers", request)),
    destroy: (id: string) => call("DELETE", `/servers/${encodeURIComponent(id)}`),
    balancers: (identity: string) => sure(call<Balancer[]>("GET", `/balancers?label=identity&value=${identity}`)),
    createBalancer: (request: object) => sure(call<Balancer>("POST", "/balancers", request)),
    destroyBalancer: (id: string) => call("DELETE", `/balancers/${id}`),
    join: (id: string, server: string) => sure(call("PUT", `/balancers/${id}/${server}`)),
    leave: (id: string, server: string) => call("DELETE", `/balancers/${id}/${encodeURIComponent(server)}`),
  };
}

export async function connectTo({ host: { env }, signal }: Context) {
  if (!env.ACME_URL || !env.ACME_TOKEN) throw new ProviderError("Unauthorized", "Set ACME_URL and ACME_TOKEN");
  const api = cloudApi(env.ACME_URL, env.ACME_TOKEN, signal);
  // An empty search in another account must never pass for "gone".
  return { api, account: `Acme account ${(await api.account()).id}`, settleMs: 5_000, pollMs: 1_000 };
}
