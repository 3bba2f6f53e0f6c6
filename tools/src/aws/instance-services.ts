// What an instance's scripts call: a metadata service that demands IMDSv2 and has no role at first, and a way to moto
// for requests that the role has signed.

import { createHash, createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { SignatureV4 } from "@smithy/signature-v4";
import type { MotoLab } from "./moto.ts";

const ROLE = { accessKeyId: "ASIANODE", secretAccessKey: "node/5ecret", sessionToken: "node-token" };
const ROLES_PATH = "/latest/meta-data/iam/security-credentials/";

class Sha256 {
  readonly #hash;

  constructor(key?: unknown) {
    this.#hash = key ? createHmac("sha256", key as Uint8Array) : createHash("sha256");
  }

  update = (data: unknown) => void this.#hash.update(data as Uint8Array);
  digest = async () => this.#hash.digest();
}

const pick = ({ headers }: IncomingMessage, names: string[]) =>
  Object.fromEntries(names.map((name) => [name, String(headers[name])]));

/** moto checks no signature, so the SDK's signer is the judge. */
async function isSigned(request: IncomingMessage, body: Buffer): Promise<boolean> {
  const { authorization = "", "x-amz-date": date } = request.headers;
  const [, region = "", service = "", names = ""] =
    /\/([^/]+)\/([^/]+)\/aws4_request, SignedHeaders=([^,]+)/.exec(authorization) ?? [];
  const signer = new SignatureV4({ credentials: ROLE, region, service, sha256: Sha256, applyChecksum: false });
  const signingDate = new Date(String(date).replace(/(....)(..)(..)T(..)(..)/, "$1-$2-$3T$4:$5:"));
  const headers = pick(request, names.split(";"));
  const unsigned = { method: "POST", protocol: "http:", hostname: "", path: "/", headers, body };
  return (await signer.sign(unsigned, { signingDate })).headers.authorization === authorization;
}

/** `envOf` leads a script here, and away from AWS's own addresses. */
export async function startInstanceServices(moto: MotoLab, host = "127.0.0.1") {
  let asked = 0;
  async function answer(request: IncomingMessage): Promise<string | undefined> {
    const { method } = request;
    const [, launchIndex = "0", url] = /^(?:\/(\d+)(?=\/))?(.*)/.exec(request.url ?? "") ?? [];
    const body = await buffer(request);
    if (method === "POST" && url === "/" && (await isSigned(request, body))) {
      const headers = pick(request, ["authorization", "content-type", "x-amz-target"]);
      return (await fetch(moto.url, { method, body, headers })).text();
    }
    if (method === "PUT" && url === "/latest/api/token") return "session";
    if (request.headers["x-aws-ec2-metadata-token"] !== "session" || ++asked === 1) return undefined;
    const keys = { AccessKeyId: ROLE.accessKeyId, SecretAccessKey: ROLE.secretAccessKey, Token: ROLE.sessionToken };
    const roles: Record<string, string> = { [ROLES_PATH]: "nodes", [`${ROLES_PATH}nodes`]: JSON.stringify(keys) };
    return url === "/latest/meta-data/ami-launch-index" ? launchIndex : roles[url ?? ""];
  }
  const server = createServer((request, response) => {
    answer(request).then(
      (text) => response.writeHead(text ? 200 : 403).end(text),
      () => response.writeHead(500).end(),
    );
  });
  await once(server.listen(0, host), "listening");
  const url = `http://${host}:${(server.address() as AddressInfo).port}`;
  return {
    envOf: (launchIndex = 0) => ({ AWS_ENDPOINT_URL: url, AWS_EC2_METADATA_SERVICE_ENDPOINT: `${url}/${launchIndex}` }),
    stop: () => server.close().closeAllConnections(),
  };
}
