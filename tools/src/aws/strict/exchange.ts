import { request, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import type { Ask, Reply } from "./query.ts";

const CONNECTION_HEADERS = ["connection", "content-length", "expect", "host", "keep-alive", "transfer-encoding"];

/** A client's request, read whole so that it can be carried out even if the client leaves. */
export interface Exchange {
  service: string;
  region: string;
  action: string;
  accessKeyId: string;
  params: URLSearchParams;
  body: Buffer;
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

  const send = async (payload: Buffer | string, to = service): Promise<Reply> => {
    const authorization = headers.authorization?.replace(`/${service}/aws4_request`, `/${to}/aws4_request`) ?? "";
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(motoUrl, { method, path, headers: { ...headers, authorization } }, resolve)
        .on("error", reject)
        .end(payload);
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
    action: params.get("Action") ?? headers["x-amz-target"]?.split(".").at(-1) ?? s3Action(method, path),
    accessKeyId: /Credential=([^/]+)/.exec(headers.authorization ?? "")?.[1] ?? "",
    params,
    body,
    passThrough: () => send(body),
    ask: (query, to) => send(query.toString(), to),
  };
}

/** S3 has its action in the method and the path: `PUT /bucket?policy` is PutBucketPolicy. */
function s3Action(method = "GET", path: string): string {
  const { pathname, searchParams } = new URL(path, "http://127.0.0.1");
  const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1).toLowerCase();
  const aspect = ["policy", "tagging"].find((name) => searchParams.has(name)) ?? "";
  const action = capital(method) + (/^\/[^/]+\/./.test(pathname) ? "Object" : "Bucket") + capital(aspect);
  return action === "PutBucket" ? "CreateBucket" : action;
}

function endToEnd(headers: IncomingHttpHeaders): Record<string, string> {
  const kept = Object.entries(headers).filter(([name]) => !CONNECTION_HEADERS.includes(name));
  return Object.fromEntries(kept.map(([name, value]) => [name, String(value)]));
}
