import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { text } from "node:stream/consumers";
import { tokenOf, type Endpoint } from "./users.ts";

export interface ApiResponse<Body = unknown> {
  status: number;
  /** Parsed when it is JSON, otherwise the text. */
  body: Body;
}

export type ApiRequest = <Body = unknown>(method: string, path: string, body?: unknown) => Promise<ApiResponse<Body>>;

/** Plain JSON over a kept-alive connection, sharing no code with the client under test. */
export function adminClient(endpoint: Endpoint): ApiRequest {
  const agent = new Agent({ keepAlive: true, ca: endpoint.certificateAuthority });
  return async (method, path, body) => {
    const payload = body === undefined ? "" : JSON.stringify(body);
    const headers = {
      authorization: `Bearer ${tokenOf(endpoint, "admin")}`,
      accept: "application/json",
      "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
      "content-length": Buffer.byteLength(payload),
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(endpoint.url + path, { method, headers, agent }, resolve)
        .on("error", reject)
        .end(payload);
    });
    const content = await text(response);
    const isJson = response.headers["content-type"]?.includes("json");
    return { status: response.statusCode ?? 0, body: (isJson ? JSON.parse(content) : content) as never };
  };
}
