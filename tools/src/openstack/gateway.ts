// Stands before an OpenStack, real or fake, as a reverse proxy would: each service under a path prefix. It records
// calls, and brings faults on request.

import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { listenOnLoopback } from "../process/ports.ts";

export type Json = Record<string, unknown>;

export interface OpenStackCall {
  /** "POST compute/v2.1/servers", without the query. */
  line: string;
  method: string;
  service: string;
  /** What follows the service's prefix. */
  path: string;
  query: URLSearchParams;
  headers: Record<string, string>;
  body: Json | undefined;
  reply?: Answer;
}

export interface Answer {
  status: number;
  body?: Json | string;
  headers?: Record<string, string>;
}

/** `prefix` is the gateway's URL, before the service's name. */
export type Backend = (call: OpenStackCall, prefix: string) => Promise<Answer> | Answer;

/** Answers in the cloud's place; `forward` lets the call take effect. Without an answer the connection is cut. */
export type Fault = (forward: () => Promise<Answer>, call: OpenStackCall) => Promise<Answer | void> | Answer | void;

export const loseReply: Fault = async (forward) => void (await forward());

export type Gateway = Awaited<ReturnType<typeof startGateway>>;

const PASSED_ON = ["x-auth-token", "x-openstack-nova-api-version", "content-type", "accept"];

async function callOf(request: IncomingMessage): Promise<OpenStackCall> {
  const { pathname, searchParams: query } = new URL(request.url ?? "", "http://localhost");
  const [, service = "", ...rest] = pathname.split("/");
  const [method, body] = [request.method ?? "", await text(request)];
  const headers = PASSED_ON.flatMap((name): [string, string][] =>
    request.headers[name] ? [[name, String(request.headers[name])]] : [],
  );
  return {
    line: `${method} ${pathname.slice(1)}`,
    method,
    service,
    query,
    path: `/${rest.join("/")}`,
    headers: Object.fromEntries(headers),
    body: body ? (JSON.parse(body) as Json) : undefined,
  };
}

export async function startGateway(backend: Backend, tls?: { cert: string; key: string }) {
  const calls: OpenStackCall[] = [];
  const faults = new Set<{ pattern: RegExp; fault: Fault; times: number }>();

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const call = await callOf(request);
    calls.push(call);
    const forward = async () => (call.reply = await backend(call, url));
    const due = [...faults].find(({ pattern, times }) => times > 0 && pattern.test(call.line));
    if (due) due.times--;
    const answer = await (due ? due.fault(forward, call) : forward());
    if (!answer) return void response.destroy();
    const { status, body, headers } = answer;
    const isJson = typeof body === "object";
    response.writeHead(status, { "content-type": isJson ? "application/json" : "text/html", ...headers });
    response.end(isJson ? JSON.stringify(body) : body);
  }

  const listener: RequestListener = (request, response) =>
    void serve(request, response).catch(() => response.destroy());
  const server = tls ? createTlsServer(tls, listener) : createServer(listener);
  const url: string = `${tls ? "https" : "http"}://127.0.0.1:${await listenOnLoopback(server)}`;
  return {
    url,
    calls,
    count: (pattern: RegExp) => calls.filter(({ line }) => pattern.test(line)).length,
    /** For the next calls whose line matches. */
    inject(pattern: RegExp, fault: Fault, times = 1) {
      const entry = { pattern, fault, times };
      faults.add(entry);
      return { end: () => void faults.delete(entry), spent: () => entry.times === 0 };
    },
    async stop() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
