import { readFile } from "node:fs/promises";
import { eventually } from "../eventually.ts";
import { AUDITED_USERS } from "./users.ts";

export interface AuditedRequest {
  verb: string;
  /** Empty for a request of discovery. */
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
  code: number;
  /** From the query string. The log does not show a dry run that is asked for in a DELETE's body. */
  dryRun: boolean;
}

export const isWrite = ({ verb }: AuditedRequest) => !["get", "list", "watch"].includes(verb);

interface AuditEvent {
  auditID: string;
  verb: string;
  requestURI: string;
  user: { username: string };
  objectRef?: { resource: string; subresource?: string; namespace?: string; name?: string };
  responseStatus?: { code: number };
}

export const auditPolicy = JSON.stringify({
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  rules: [{ level: "Metadata", users: AUDITED_USERS }],
});

/**
 * The user's requests for resources, in order of arrival. A request is logged before it is served, but its
 * outcome may be logged after the client has the reply, so this waits for the outcomes that are still due.
 */
export async function requestsBy(logPath: string, user: string, { discovery = false } = {}): Promise<AuditedRequest[]> {
  if (!AUDITED_USERS.includes(user)) throw new Error(`Only ${AUDITED_USERS.join(" and ")} are audited`);
  const events = async () => (await latestEvents(logPath, user)).filter(({ objectRef }) => discovery || objectRef);
  const arrived = (await events()).length;
  return eventually(`the outcome of every request by ${user}`, async () => {
    const requests = (await events()).slice(0, arrived).map(toRequest);
    return requests.every((request) => request !== undefined) && requests;
  });
}

async function latestEvents(logPath: string, user: string): Promise<AuditEvent[]> {
  const wholeLines = (await readFile(logPath, "utf8")).split("\n").slice(0, -1);
  const events = wholeLines
    .map((line) => JSON.parse(line) as AuditEvent)
    .filter((event) => event.user.username === user);
  return [...new Map(events.map((event) => [event.auditID, event])).values()];
}

function toRequest({ verb, requestURI, objectRef, responseStatus }: AuditEvent): AuditedRequest | undefined {
  if (!responseStatus) return undefined;
  const { resource, subresource, namespace, name } = objectRef ?? { resource: "" };
  const dryRun = /[?&]dryRun=/.test(requestURI);
  return { verb, resource, subresource, namespace, name, code: responseStatus.code, dryRun };
}
