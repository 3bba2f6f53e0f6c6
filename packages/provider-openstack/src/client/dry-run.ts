// What a dry run reports in place of a write, and the reply that lets the reconcile go on.

import { ProviderError } from "@ironherd/core/provider";
import type { Reply, Request } from "./http.ts";

/** No other field is quoted, since it may hold bootstrap data or a user's text. */
const QUOTED = new Set(
  `name cidr dns_nameservers network_id subnet_id port_id address vip_address floating_ip_address protocol_port
  allowed_cidrs delay timeout max_retries max_retries_down size direction ethertype protocol port_range_min
  port_range_max remote_ip_prefix remote_group_id`.split(/\s+/),
);

/**
 * What the cloud adds to each kind that it creates. Servers, balancers and floating IPs are left out, because the next
 * step needs the ID or address that only the cloud can give.
 */
const CREATED: Record<string, object> = {
  network: { subnets: [] },
  subnet: {},
  router: {},
  security_group: { security_group_rules: [] },
  security_group_rules: {},
  port: {},
  trunk: {},
  interfaceAttachment: {},
  volume: { status: "available" },
  listener: {},
  pool: {},
  healthmonitor: {},
  member: {},
  forceDelete: {},
};

/** As "protocol=tcp port_range_min=22". */
export const fieldsOf = (resource: object | null | undefined) =>
  Object.entries(resource ?? {})
    .flatMap(([key, value]) => (QUOTED.has(key) && (value ?? false) !== false ? [`${key}=${String(value)}`] : []))
    .join(" ");

export function detailOf(doing: string, { body = {} }: Request): string {
  const resources = (Object.values(body) as unknown[]).flat().filter((part) => typeof part === "object");
  const fields = resources.map(fieldsOf).filter(Boolean).join("; ");
  return fields ? `${doing}: ${fields}` : doing;
}

export function assumedReply(doing: string, { method, url, body }: Request): Reply {
  const [[key, fields] = []] = Object.entries(body ?? {}) as [string, { name?: string } | null][];
  if (!key) return { status: 204 };
  if (method === "PUT") return { status: 200, body: { [key]: { id: url.split("/").at(-1), ...fields } } };
  if (!CREATED[key]) throw new ProviderError("Transient", `A dry run does not ${doing}`);
  return { status: 201, body: { [key]: { id: `new-${fields?.name ?? key}`, ...fields, ...CREATED[key] } } };
}
