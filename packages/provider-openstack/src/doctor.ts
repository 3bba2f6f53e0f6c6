import {
  type Check,
  type DoctorContext,
  isExternallyManaged,
  messageOf,
  type DoctorCluster,
} from "@ironherd/core/provider";
import { viewOf, wantsBalancer, wantsFloatingIP } from "./api/cluster.ts";
import type { OpenStackMachineSpec } from "./api/machine.ts";
import { type Cloud, openCloud } from "./client/cloud.ts";
import type { Service } from "./client/keystone.ts";
import { withImageID } from "./image.ts";
import { flavorOf, imageOf } from "./lookup.ts";

type Cluster = DoctorCluster<OpenStackMachineSpec>;
/** By the name of the quota. */
type Needs = Map<string, number>;

const volumeSizes = ({ rootVolume, additionalBlockDevices = [] }: OpenStackMachineSpec) =>
  [rootVolume ?? [], additionalBlockDevices.filter(({ storage }) => storage.type === "Volume")]
    .flat()
    .map(({ sizeGiB }) => sizeGiB);

function demandOf({ demand, infraCluster }: Cluster) {
  const { spec, status } = viewOf(infraCluster);
  const bastion =
    spec.bastion?.enabled !== false && !status.bastion && !isExternallyManaged(infraCluster)
      ? spec.bastion?.spec
      : undefined;
  return bastion ? [...demand, { spec: bastion, toLaunch: 1 }] : demand;
}

async function checkServices(cloud: Cloud, target: Cluster): Promise<string> {
  const project = cloud.token.projectID;
  const probes: [Service, string, string, unknown][] = [
    ["compute", "/limits", "limits", true],
    ["network", "/networks?limit=1", "networks", true],
    ["image", "/images?limit=1", "images", true],
    ["volume", "/volumes?limit=1", "volumes", demandOf(target).some(({ spec }) => volumeSizes(spec).length > 0)],
    [
      "load-balancer",
      `/loadbalancers?limit=1&project_id=${project}`,
      "loadbalancers",
      wantsBalancer(viewOf(target.infraCluster).spec),
    ],
  ];
  const needed = probes.filter(([, , , need]) => need);
  for (const [service, url, key] of needed) await cloud.read(service, url, key);
  return `${needed.map(([service]) => service).join(", ")} answer`;
}

function infrastructureNeeds({ infraCluster }: Cluster): Record<string, number> {
  const { spec, status } = viewOf(infraCluster);
  if (isExternallyManaged(infraCluster) || status.network) return {};
  const [builds, bastion] = [
    Number(Boolean(spec.managedSubnets?.length)),
    Number(Boolean(spec.bastion?.spec) && spec.bastion?.enabled !== false),
  ];
  return {
    network: builds,
    subnet: builds,
    router: spec.router ? 0 : builds,
    security_group: spec.managedSecurityGroups ? 2 + bastion : 0,
    floatingip: Number(wantsFloatingIP(spec) && !spec.apiServer?.floatingIP) + bastion,
  };
}

async function machineNeeds(cloud: Cloud, spec: OpenStackMachineSpec): Promise<Record<string, number>> {
  const [{ vcpus, ram }] = await Promise.all([flavorOf(cloud, spec.flavor), imageOf(cloud, spec.image)]);
  if (spec.sshKeyName) await cloud.read("compute", `/os-keypairs/${encodeURIComponent(spec.sshKeyName)}`, "keypair");
  const sizes = volumeSizes(spec);
  return {
    instances: 1,
    cores: vcpus,
    ram,
    port: spec.ports?.length || 1,
    volumes: sizes.length,
    gigabytes: sizes.reduce((a, b) => a + b, 0),
  };
}

async function checkQuota(cloud: Cloud, needs: Needs): Promise<string> {
  type Usage = Record<string, { limit: number; in_use?: number; used?: number } | undefined>;
  const project = cloud.token.projectID;
  const usage: Usage = {
    ...(await cloud.read<Usage>("compute", `/os-quota-sets/${project}/detail`, "quota_set")),
    ...(await cloud.read<Usage>("network", `/quotas/${project}/details`, "quota")),
    ...(needs.get("volumes")
      ? await cloud.read<Usage>("volume", `/os-quota-sets/${project}?usage=true`, "quota_set")
      : {}),
  };
  const short = [...needs].flatMap(([name, need]) => {
    const { limit = -1, in_use, used = in_use ?? 0 } = usage[name] ?? {};
    return need > 0 && limit >= 0 && need > limit - used
      ? [`${name}: ${need} needed, ${Math.max(limit - used, 0)} of ${limit} free`]
      : [];
  });
  if (short.length > 0) throw new Error(`${short.join("; ")}. Free some, or ask the cloud's operator for more`);
  return `room for ${needs.get("instances") ?? 0} more servers`;
}

const check = (subject: string, look: () => Promise<string>) =>
  look().then(
    (message): Check => ({ subject, result: "ok", message }),
    (error: unknown): Check => ({ subject, result: "failed", message: messageOf(error) }),
  );

export async function* doctor(context: DoctorContext<OpenStackMachineSpec>): AsyncIterable<Check> {
  /** Clusters of one project draw on one quota. */
  const accounts = new Map<string, { cloud: Cloud; needs: Needs }>();
  function add(cloud: Cloud, amounts: Record<string, number>, times = 1): void {
    const { needs } = accounts.get(cloud.account) ?? { needs: new Map<string, number>() };
    for (const [name, amount] of Object.entries(amounts)) needs.set(name, (needs.get(name) ?? 0) + amount * times);
    accounts.set(cloud.account, { cloud, needs });
  }

  for (const target of context.clusters) {
    const { namespace, name } = target.cluster;
    const open = (ref = viewOf(target.infraCluster).spec.identityRef) => openCloud(context, namespace, ref);
    const credentials = await check(`credentials of Cluster ${namespace}/${name}`, async () => (await open()).account);
    yield credentials;
    if (credentials.result === "failed") continue;
    yield await check(`services of Cluster ${namespace}/${name}`, async () => checkServices(await open(), target));
    yield await check(`machines of Cluster ${namespace}/${name}`, async () => {
      add(await open(), infrastructureNeeds(target));
      for (const { spec, toLaunch } of demandOf(target)) {
        const cloud = await open(spec.identityRef);
        add(cloud, await machineNeeds(cloud, await withImageID(spec, context.objects, namespace)), toLaunch);
      }
      return "every flavor, image and key exists";
    });
  }
  for (const [account, { cloud, needs }] of accounts)
    yield await check(`quota of ${account}`, () => checkQuota(cloud, needs));
}
