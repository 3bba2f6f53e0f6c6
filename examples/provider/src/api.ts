// The calls to Acme's HTTP API. Nothing here retries: the engine does, and knows when that is safe.

import { ProviderError, type ProviderFailure } from "@ironherd/core/provider";

export interface Server {
  id: string;
  state: "pending" | "running";
  address: string;
  labels: Record<string, string | undefined>;
}

/** Each of these promises that nothing was made. Any other failure leaves a create in doubt. */
const REFUSALS: Record<number, ProviderFailure> = {
  400: "InvalidSpec",
  401: "Unauthorized",
  409: "NoCapacity",
  429: "Throttled",
};

export function cloudApi(url: string, token: string, signal: AbortSignal) {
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
  };
}
