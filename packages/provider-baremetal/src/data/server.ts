// Serves /<token>/<file>, and nothing else.

import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf, ProviderError } from "@ironherd/core/provider";
import type { DataAddress } from "../settings.ts";

/** Undefined where there is no such file. It rejects where there may be one later. */
export type Lookup = (token: string, file: string) => Promise<Buffer | undefined>;

export interface DataServer {
  url: string;
  close(): Promise<void>;
}

const IDLE_TIMEOUT_MS = 60_000;

/** A BMC mounts an image by reading ranges of it. */
function send(request: IncomingMessage, response: ServerResponse, body: Buffer): void {
  const headers = { "Content-Type": "application/octet-stream", "Accept-Ranges": "bytes", "Cache-Control": "no-store" };
  const [, from, to] = /^bytes=(\d*)-(\d*)$/.exec(request.headers.range ?? "") ?? [];
  if (!from && !to) return void response.writeHead(200, { ...headers, "Content-Length": body.length }).end(body);

  const start = from ? Number(from) : Math.max(body.length - Number(to), 0);
  const part = body.subarray(start, from && to ? Number(to) + 1 : undefined);
  if (part.length === 0) return void response.writeHead(416, { "Content-Range": `bytes */${body.length}` }).end();
  const range = `bytes ${start}-${start + part.length - 1}/${body.length}`;
  response.writeHead(206, { ...headers, "Content-Length": part.length, "Content-Range": range }).end(part);
}

function serverFor(lookup: Lookup): Server {
  return createServer((request, response) => {
    if (request.method !== "GET" && request.method !== "HEAD") return void response.writeHead(405).end();
    // Whatever comes before is the path of a proxy in front.
    const [, token = "", file = ""] = /\/(\w+)\/([-.\w]+)(?:\?.*)?$/.exec(request.url?.slice(0, 1_024) ?? "") ?? [];
    lookup(token, file).then(
      (body) => (body ? send(request, response, body) : response.writeHead(404).end()),
      () => response.writeHead(503).end(),
    );
  }).setTimeout(IDLE_TIMEOUT_MS);
}

export const urlOf = ({ host, port, url }: DataAddress) => url ?? `http://${host}:${port}`;

export async function startDataServer(address: DataAddress, lookup: Lookup): Promise<DataServer> {
  const { host, port } = address;
  const server = serverFor(lookup);
  await once(server.listen(port, host.replaceAll(/[[\]]/g, "")), "listening").catch((error: unknown) => {
    throw new ProviderError("Transient", `The manager cannot serve data on ${host}:${port}: ${messageOf(error)}`);
  });
  return {
    url: urlOf({ ...address, port: (server.address() as AddressInfo).port }),
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
