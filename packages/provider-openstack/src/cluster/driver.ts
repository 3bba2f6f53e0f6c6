import {
  type ClusterContext,
  type ClusterDriver,
  type ClusterProgress,
  type FailureDomain,
  type FleetContext,
  type TaggedResource,
  ProviderError,
} from "@ironherd/core/provider";
import {
  apiPorts,
  type ClusterStatus,
  type OpenStackClusterSpec,
  viewOf,
  wantsBalancer,
  wantsFloatingIP,
} from "../api/cluster.ts";
import { type Cloud, openCloud } from "../client/cloud.ts";
import {
  Balancers,
  type Collection,
  FloatingIPs,
  Groups,
  Networks,
  Ports,
  type Resource,
  Routers,
  Servers,
  Subnets,
  titleOf,
  Volumes,
} from "../client/resources.ts";
import { fleetCloud } from "../machine/driver.ts";
import { identityOn, OWNERSHIP_KEY, ownerOf } from "../ownership.ts";
import { ensureBalancer } from "./balancer.ts";
import { ensureBastion } from "./bastion.ts";
import { declaredFloatingIP } from "./endpoint.ts";
import { ensureGroups } from "./groups.ts";
import { ensureListeners } from "./listeners.ts";
import { ensureFloatingIP, ensureNetwork, summaryOf } from "./network.ts";
import { ClusterScope } from "./scope.ts";
import { remainingResources, tearDown } from "./teardown.ts";

async function failureDomainsOf(cloud: Cloud, spec: OpenStackClusterSpec): Promise<FailureDomain[]> {
  const zones = await cloud.read<{ zoneName: string; zoneState: { available: boolean } }[]>(
    "compute",
    "/os-availability-zone",
    "availabilityZoneInfo",
  );
  const chosen = spec.controlPlaneAvailabilityZones ?? [];
  const unknown = chosen.find((name) => !zones.some(({ zoneName }) => zoneName === name));
  if (unknown)
    throw new ProviderError(
      "InvalidSpec",
      `The cloud has no zone ${unknown}; it has: ${zones.map(({ zoneName }) => zoneName).join(", ")}`,
    );
  return zones
    .filter(({ zoneState }) => zoneState.available)
    .map(({ zoneName: name }) => ({
      name,
      controlPlane: !spec.controlPlaneOmitAvailabilityZone && (chosen.length === 0 || chosen.includes(name)),
    }));
}

/** Where the API server is to be reached. */
async function ensureAddress(
  scope: ClusterScope,
  spec: OpenStackClusterSpec,
  status: ClusterStatus,
  trusted: string[],
) {
  const { floatingIP: address, fixedIP, managedLoadBalancer: desired } = spec.apiServer ?? {};
  const declared = spec.controlPlaneEndpoint?.host;
  if (!desired || !wantsBalancer(spec)) {
    if (scope.view.status.apiServerManagedLoadBalancer)
      throw new ProviderError("InvalidSpec", "The API server's balancer cannot be turned off once it exists");
    const ownsIt = wantsFloatingIP(spec) && (!declared || address || (await scope.floatingIPs("api")).length > 0);
    return { host: ownsIt ? await ensureFloatingIP(scope, "api", status, { address }) : fixedIP };
  }

  const { balancer, duplicates } = await ensureBalancer(scope, spec, desired, status);
  const recorded = { ...summaryOf(balancer), internalIP: balancer.vip_address, ip: balancer.vip_address };
  const waitingFor =
    duplicates.length > 0
      ? "a duplicate load balancer to be deleted"
      : await ensureListeners(scope, balancer.id, spec, desired, trusted);
  if (waitingFor)
    return {
      waitingFor,
      balancer: balancer.vip_address
        ? { ...recorded, ip: scope.view.status.apiServerManagedLoadBalancer?.ip ?? recorded.ip }
        : undefined,
    };
  const portID = balancer.vip_port_id;
  const ip = wantsFloatingIP(spec)
    ? await ensureFloatingIP(scope, "api", status, {
        address: address ?? (await declaredFloatingIP(scope, portID)),
        portID,
      })
    : recorded.ip;
  return { host: ip, balancer: { ...recorded, ip } };
}

async function ensure(scope: ClusterScope, spec: OpenStackClusterSpec): Promise<ClusterProgress> {
  const failureDomains = await failureDomainsOf(scope.cloud, spec);
  const network = await ensureNetwork(scope, spec);
  const ranges = network.network.subnets.map(({ cidr }) => cidr);
  const status = { ...network, ...(await ensureGroups(scope, spec, ranges)) };
  const { bastion, waitingFor } = await ensureBastion(scope, spec, status);
  const trusted = [...ranges, ...(network.router?.ips ?? []), ...(bastion?.floatingIP ? [bastion.floatingIP] : [])];
  const api = await ensureAddress(scope, spec, status, trusted);
  return {
    waitingFor: api.waitingFor ?? waitingFor,
    endpoint: api.host ? { host: api.host, port: apiPorts(spec)[0]! } : undefined,
    failureDomains,
    status: {
      ...status,
      bastion,
      apiServerManagedLoadBalancer: api.balancer,
      ...(bastion === null && { bastionSecurityGroup: null }),
    },
  };
}

export async function connect(context: ClusterContext): Promise<ClusterDriver<OpenStackClusterSpec>> {
  const { object } = context;
  const cloud = await openCloud(context, object.metadata.namespace, viewOf(object).spec.identityRef);
  const scope = new ClusterScope(cloud, context);
  return {
    ...cloud.timing,
    account: cloud.account,
    observe: () => remainingResources(scope),
    ensure: (spec) => ensure(scope, spec),
    delete: () => tearDown(scope),
  };
}

export async function list(context: FleetContext): Promise<TaggedResource[]> {
  const cloud = await fleetCloud(context);
  const project = { project_id: cloud.token.projectID };
  const named = <T extends Resource>(
    of: Collection<T>,
    all: T[],
    identityOf: (one: T) => string | undefined = identityOn,
  ) =>
    all.flatMap((one) =>
      [identityOf(one) ?? []].flat().map((identity) => ({ name: titleOf(of, one), identity: ownerOf(identity) })),
    );
  // Many clouds keep Octavia from users without its role, and those can have made nothing there.
  const unlessForbidden = (error: ProviderError) => (error.reason === "Unauthorized" ? [] : Promise.reject(error));
  const kinds: Collection[] = [Networks, Subnets, Routers, Groups, FloatingIPs, Ports];
  const found = await Promise.all([
    ...kinds.map(async (of) => named(of, await cloud.list(of, project))),
    cloud.has("load-balancer")
      ? cloud.list(Balancers, project).then((all) => named(Balancers, all), unlessForbidden)
      : [],
    cloud.has("volume")
      ? cloud.list(Volumes).then((all) => named(Volumes, all, ({ metadata }) => metadata?.[OWNERSHIP_KEY]))
      : [],
    cloud.list(Servers).then((all) =>
      named(
        Servers,
        all.filter((server) => identityOn(server)?.endsWith("-bastion")),
      ),
    ),
  ]);
  return found.flat();
}
