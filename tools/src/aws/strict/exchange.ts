import { request, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import type { Ask, Reply } from "./query.ts";

const CONNECTION_HEADERS = ["connection", "content-length", "expect", "host", "keep-alive", "transfer-encoding"];

/** A client's request, read whole so that it can be carried out even if the client leaves. */
export interface Exchange {
  service: string;
  region: string;
  action: string;
  params: URLSearchParams;
  /** Sends the request to moto as it came. */
  passThrough: () => Promise<Reply>;
  ask: Ask;
}

export async function readExchange(incoming: IncomingMessage, motoUrl: string): Promise<Exchange> {
  const body = await buffer(incoming);
  const { method, url: path = "/" } = incoming;
  const headers = endToEnd(incoming.headers);
  const [, region = "", service = ""] = /([^/]+)\/([^/]+)\/aws4_request/.exec(headers.authorization ?? "") ?? [];
  const isForm = headers["content-type"]?.startsWith("application/x-www-form-urlencoded");
  const params = new URLSearchParams(isForm ? body.toString() : "");

  const send = async (payload: Buffer | string): Promise<Reply> => {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(motoUrl, { method, path, headers }, resolve).on("error", reject).end(payload);
    });
    return {
      status: response.statusCode ?? 502,
      headers: endToEnd(response.headers),
      body: await buffer(response),
    };
  };
  return {
    service,
    region,
    action: params.get("Action") ?? headers["x-amz-target"]?.split(".").at(-1) ?? `${method} ${path}`,
    params,
    passThrough: () => send(body),
    ask: (query) => send(query.toString()),
  };
}

function endToEnd(headers: IncomingHttpHeaders): Record<string, string> {
  const kept = Object.entries(headers).filter(([name]) => !CONNECTION_HEADERS.includes(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, String(value)]));
}
