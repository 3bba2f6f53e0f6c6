// Sends the SDK's requests through HTTP_PROXY or HTTPS_PROXY, which its own handler ignores.

import type { Dispatcher } from "undici";

interface SdkRequest {
  protocol: string;
  hostname: string;
  port?: number;
  method: string;
  path: string;
  query?: Record<string, string>;
  headers: Record<string, string>;
  body?: string | Uint8Array;
}

const TIMEOUTS = { connectionTimeout: 10_000, socketTimeout: 60_000 };
/** As in Go, whose managers this one replaces. */
const NEVER_PROXIED = "localhost,127.0.0.1,[::1]";

/** From the process's environment, as the SDK's own settings are. */
const setting = (name: string) => process.env[name] || process.env[name.toLowerCase()] || "";

const withScheme = (proxy: string) => (proxy && !proxy.includes("://") ? `http://${proxy}` : proxy);

function handlerOver(dispatcher: Dispatcher) {
  return {
    async handle(request: SdkRequest, { abortSignal }: { abortSignal?: AbortSignal } = {}) {
      const { protocol, hostname, port, method, path, query, body } = request;
      const { expect: _, ...headers } = request.headers;
      const origin = `${protocol}//${hostname}${port ? `:${port}` : ""}`;
      const reply = await dispatcher.request({ origin, method, path, query, headers, body, signal: abortSignal });
      return { response: { statusCode: reply.statusCode, headers: reply.headers, body: reply.body } };
    },
    updateHttpClientConfig() {},
    httpHandlerConfigs: () => ({}),
    destroy: () => void dispatcher.destroy(),
  };
}

/** For an SDK client's `requestHandler`. */
export async function requestHandler() {
  const [httpProxy, httpsProxy] = ["HTTP_PROXY", "HTTPS_PROXY"].map((name) => withScheme(setting(name)));
  if (!httpProxy && !httpsProxy) return TIMEOUTS;
  const noProxy = setting("NO_PROXY");
  if (noProxy === "*") return TIMEOUTS;
  const { EnvHttpProxyAgent } = await import("undici");
  return handlerOver(
    new EnvHttpProxyAgent({
      httpProxy,
      httpsProxy,
      noProxy: `${noProxy},${NEVER_PROXIED}`,
      connectTimeout: TIMEOUTS.connectionTimeout,
      headersTimeout: TIMEOUTS.socketTimeout,
      bodyTimeout: TIMEOUTS.socketTimeout,
    }),
  );
}
