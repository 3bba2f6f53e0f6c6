import { randomUUID } from "node:crypto";
import { stringify } from "yaml";

export const AUDITED_USERS = ["manager", "tenant"];

/** Bearer tokens by user name. */
export type Tokens = ReadonlyMap<string, string>;

/** All that a client needs to reach the API server and verify it. */
export interface Endpoint {
  url: string;
  certificateAuthority: string;
  tokens: Tokens;
}

export function issueTokens(): Tokens {
  return new Map(["admin", ...AUDITED_USERS].map((user) => [user, randomUUID()]));
}

export function tokenFile(tokens: Tokens): string {
  return [...tokens].map(([user, token]) => `${token},${user},${user},system:masters\n`).join("");
}

export function tokenOf({ tokens }: Endpoint, user: string): string {
  const token = tokens.get(user);
  if (!token) throw new Error(`The lab has no user "${user}", only ${[...tokens.keys()].join(", ")}`);
  return token;
}

export function kubeconfigFor(endpoint: Endpoint, user: string): string {
  const authority = Buffer.from(endpoint.certificateAuthority).toString("base64");
  return stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "lab", cluster: { server: endpoint.url, "certificate-authority-data": authority } }],
    users: [{ name: user, user: { token: tokenOf(endpoint, user) } }],
    contexts: [{ name: "lab", context: { cluster: "lab", user } }],
    "current-context": "lab",
  });
}
