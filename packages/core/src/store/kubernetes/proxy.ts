// Chooses the proxy for an API server as kubectl does.

import { BlockList, isIP } from "node:net";
import { Agent, type Dispatcher, EnvHttpProxyAgent, ProxyAgent } from "undici";
import type { Environment } from "../../api/manifest/substitute.ts";
import type { ApiServer, Credentials } from "./api-server.ts";

const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");

/** undici compares names only, so addresses and CIDR ranges are matched here. */
function isAmong(host: string, entries: readonly string[]): boolean {
  const ranges = new BlockList();
  for (const [address = "", prefix] of entries.map((entry) => entry.split("/"))) {
    const most = isIP(address) === 6 ? 128 : 32;
    const bits = prefix === undefined ? most : Number.parseInt(prefix);
    if (isIP(address) && bits >= 0 && bits <= most) ranges.addSubnet(address, bits, familyOf(address));
  }
  return ranges.check(host, familyOf(host));
}

/** Undefined where the connection is direct. undici applies `noProxy` to names. */
export function proxyInEnvironment({ protocol, hostname }: URL, env: Environment) {
  const variable = (name: string) => (env[name] || env[name.toLowerCase()] || "").trim();
  const name = protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const [proxy, noProxy] = [variable(name), variable("NO_PROXY")];
  // No proxy can reach the Service address of the cluster that this process runs in.
  const exempt = [...noProxy.split(/[,\s]+/), "127.0.0.0/8", "::1", env.KUBERNETES_SERVICE_HOST ?? ""];
  const host = hostname.replace(/^\[(.*)]$/, "$1");
  if (!proxy || host === "localhost" || exempt.includes("*") || isAmong(host, exempt)) return undefined;

  const uri = proxy.includes("://") ? proxy.replace(/^socks5h:/, "socks5:") : `http://${proxy}`;
  // The value is not quoted, since it may hold a password.
  if (!URL.canParse(uri) || !/^(https?|socks5):/i.test(uri)) throw new Error(`${name} is no http, https or socks5 URL`);
  return { httpProxy: uri, httpsProxy: uri, noProxy };
}

export function openPool(server: ApiServer, tls: Credentials["tls"], connections?: number): Dispatcher {
  if (server.proxyUrl) return new ProxyAgent({ uri: server.proxyUrl, requestTls: tls, connections });
  const proxy = proxyInEnvironment(new URL(server.url), process.env);
  const direct = { connect: tls, connections };
  return proxy ? new EnvHttpProxyAgent({ ...proxy, ...direct, requestTls: tls }) : new Agent(direct);
}
