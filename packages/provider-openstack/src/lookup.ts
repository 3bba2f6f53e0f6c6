// Resolves an ID or filter in a spec to exactly one resource.

import { ProviderError } from "@ironherd/core/provider";
import type { ClusterView } from "./api/cluster.ts";
import type { NeutronRef } from "./api/references.ts";
import type { Cloud, Query } from "./client/cloud.ts";
import {
  type Collection,
  Flavors,
  Groups,
  Images,
  Networks,
  type Resource,
  Subnets,
  titleOf,
  wordFor,
} from "./client/resources.ts";

export function theOne<T extends Resource>(of: Collection<T>, matches: T[], asked: unknown): T {
  const [only] = matches;
  if (only && matches.length === 1) return only;
  const listed = matches
    .slice(0, 10)
    .map((one) => titleOf(of, one))
    .join(", ");
  const wanted = JSON.stringify(asked);
  throw new ProviderError(
    "InvalidSpec",
    only
      ? `${matches.length} ${wordFor(of)}s match ${wanted}, so name one by id: ${listed}`
      : `No ${wordFor(of)} matches ${wanted}`,
  );
}

/** The name is compared here, since services ignore filters that they do not know. */
export function lookUp<T extends Resource>(
  cloud: Cloud,
  of: Collection<T>,
  { id, filter }: NeutronRef,
  query: Query = {},
) {
  return cloud.cached([of.service, of.path, id, filter, query], async (shared) => {
    if (id) return theOne(of, [(await shared.find(of, id)) ?? []].flat() as T[], { id });
    const all = await shared.list(of, query);
    return theOne(
      of,
      all.filter(({ name }) => name === (filter?.name ?? name)),
      filter,
    );
  });
}

export function inNeutron<T extends Resource>(cloud: Cloud, of: Collection<T>, ref: NeutronRef, within: Query = {}) {
  const { filter = {} } = ref;
  const joined = (tags?: string[]) => tags?.join(",") || undefined;
  return lookUp(cloud, of, ref, {
    ...within,
    name: filter.name,
    description: filter.description,
    // Every project has a group called "default", and an administrator sees them all.
    project_id: filter.projectID ?? (of.path === Groups.path ? cloud.token.projectID : undefined),
    tags: joined(filter.tags),
    "tags-any": joined(filter.tagsAny),
    "not-tags": joined(filter.notTags),
    "not-tags-any": joined(filter.notTagsAny),
    cidr: filter.cidr,
    gateway_ip: filter.gatewayIP,
    ip_version: filter.ipVersion,
    ipv6_address_mode: filter.ipv6AddressMode,
    ipv6_ra_mode: filter.ipv6RAMode,
  });
}

export const flavorOf = (cloud: Cloud, ref: NeutronRef) => lookUp(cloud, Flavors, ref);

export const imageOf = (cloud: Cloud, ref: NeutronRef) =>
  lookUp(cloud, Images, ref, { name: ref.filter?.name, tag: ref.filter?.tags, status: "active" });

/** The network and subnets that a cluster's spec names as the user's own, if it does. */
export async function userNetwork(cloud: Cloud, spec: Pick<ClusterView["spec"], "network" | "subnets">) {
  const named = spec.network && (await inNeutron(cloud, Networks, spec.network));
  const subnets = await Promise.all(
    (spec.subnets ?? []).map((ref) => inNeutron(cloud, Subnets, ref, { network_id: named?.id })),
  );
  const id = named?.id ?? subnets[0]?.network_id;
  if (id === undefined) return undefined;
  const stray = subnets.find(({ network_id }) => network_id !== id);
  if (stray) throw new ProviderError("InvalidSpec", `The ${titleOf(Subnets, stray)} is not in the network ${id}`);
  return { network: named ?? (await lookUp(cloud, Networks, { id })), subnets };
}
