import {
  type ContractObject,
  declaredSpec,
  defineInfraCluster,
  defineKind,
  FAILURE_DOMAINS_FROM_V1BETA1,
  isExternallyManaged,
  labelSelector,
  type Problem,
  reversible,
} from "@ironherd/core/provider";
import * as z from "zod";
import { invert, inverted, machineConversion, machineSpec } from "./machine.ts";
import { address, cidr, flag, identityRef, neutronRef, subnetRef, tags, text } from "./references.ts";
import { clusterTransitions } from "./transitions.ts";

const port = z.int().min(0).max(65_535);
const count = z.int().min(0).optional();

const rule = z
  .object({
    name: text,
    description: z.string().max(255).optional(),
    direction: z.enum(["ingress", "egress"]),
    etherType: z.enum(["IPv4", "IPv6"]).optional(),
    protocol: z.string().optional(),
    portRangeMin: port.optional(),
    portRangeMax: port.optional(),
    remoteGroupID: text.optional(),
    remoteIPPrefix: text.optional(),
    remoteManagedGroups: z.array(z.enum(["bastion", "controlplane", "worker"])).optional(),
  })
  .refine(
    (given) =>
      [given.remoteGroupID, given.remoteIPPrefix, given.remoteManagedGroups?.length].filter(Boolean).length < 2,
    "takes only one of remoteGroupID, remoteIPPrefix and remoteManagedGroups",
  );
export type RuleSpec = z.infer<typeof rule>;
const rules = z.array(rule).optional();

const balancer = z.object({
  enabled: z.boolean().default(true),
  additionalPorts: z.array(port.min(1)).optional(),
  allowedCIDRs: z.array(text).optional().describe("The cluster's own addresses are added."),
  network: neutronRef.optional(),
  subnets: z.array(subnetRef).max(1).optional(),
  provider: text.optional(),
  flavor: text.optional(),
  availabilityZone: text.optional(),
  monitor: z.object({ delay: count, timeout: count, maxRetries: count, maxRetriesDown: count }).optional(),
});

const clusterSpec = z.object({
  identityRef,
  controlPlaneEndpoint: z.object({ host: z.string().optional(), port: port.optional() }).optional(),
  managedSubnets: z
    .array(
      z.object({
        cidr,
        dnsNameservers: z.array(address).optional(),
        allocationPools: z.array(z.object({ start: address, end: address })).optional(),
      }),
    )
    .max(1)
    .optional()
    .describe("Builds a network with this subnet, and a router."),
  managedNetwork: z.object({ mtu: count, enablePortSecurity: flag }).optional(),
  managedRouter: z
    .object({ externalIPs: z.array(z.object({ subnet: subnetRef, fixedIP: address.optional() })) })
    .optional(),
  network: neutronRef.optional().describe("Your own, which is never changed or deleted."),
  subnets: z.array(subnetRef).optional(),
  primarySubnet: subnetRef.optional().describe("The one subnet for new machines and the balancer."),
  router: neutronRef.optional(),
  externalNetwork: neutronRef.optional().describe("The cloud's only one unless set."),
  enableExternalNetwork: flag,
  managedSecurityGroups: z
    .object({
      allowAllInClusterTraffic: flag,
      clusterNodesSecurityGroupRules: rules,
      controlPlaneNodesSecurityGroupRules: rules,
      workerNodesSecurityGroupRules: rules,
    })
    .optional(),
  apiServer: z
    .object({
      port: port.optional(),
      enableFloatingIP: flag,
      floatingIP: address.optional().describe("One that the project already has is never released."),
      fixedIP: address.optional(),
      managedLoadBalancer: balancer.optional(),
    })
    .optional(),
  bastion: z
    .object({
      enabled: z.boolean().default(true),
      spec: machineSpec
        .extend({ providerID: z.string().optional().describe("It has no effect, as with the Go provider.") })
        .optional()
        .describe("Editing it replaces the bastion."),
      availabilityZone: text.optional(),
      floatingIP: address.optional(),
    })
    .refine(({ enabled, spec }) => !enabled || spec, "needs a spec")
    .optional(),
  controlPlaneAvailabilityZones: z.array(text).optional(),
  controlPlaneOmitAvailabilityZone: flag,
  tags,
});
export type OpenStackClusterSpec = z.infer<typeof clusterSpec>;

const named = z.object({ id: z.string(), name: z.string().optional() });

const status = z
  .object({
    network: named.extend({ subnets: z.array(named.extend({ cidr: z.string().optional() })).optional() }),
    externalNetwork: named,
    router: named.extend({ ips: z.array(z.string()).optional() }),
    controlPlaneSecurityGroup: named,
    workerSecurityGroup: named,
    bastionSecurityGroup: named,
    apiServerManagedLoadBalancer: named.extend({ ip: z.string().optional(), internalIP: z.string().optional() }),
    bastion: named.extend({ ip: z.string(), floatingIP: z.string(), state: z.string() }).partial(),
  })
  .partial();
export type ClusterStatus = z.infer<typeof status>;

/** An OpenStackCluster as stored: without defaults, and perhaps without a status. */
export interface ClusterView {
  spec: Partial<OpenStackClusterSpec>;
  status: ClusterStatus;
}

export const viewOf = (object: ContractObject | undefined): ClusterView => {
  const own = object?.kind === OpenStackCluster.kind ? object : undefined;
  return { spec: (own && declaredSpec(OpenStackCluster, own)) ?? {}, status: own?.status ?? {} } as ClusterView;
};

export const wantsBalancer = ({ apiServer }: ClusterView["spec"]) =>
  apiServer?.managedLoadBalancer !== undefined && apiServer.managedLoadBalancer.enabled !== false;

export const wantsFloatingIP = (spec: ClusterView["spec"]) =>
  spec.enableExternalNetwork !== false && spec.apiServer?.enableFloatingIP !== false;

export const apiPorts = ({ controlPlaneEndpoint, apiServer }: ClusterView["spec"]) => [
  ...new Set([
    controlPlaneEndpoint?.port || apiServer?.port || 6443,
    ...(apiServer?.managedLoadBalancer?.additionalPorts ?? []),
  ]),
];

function problemsOf(spec: OpenStackClusterSpec): Problem[] {
  const { managedSubnets, network, subnets, apiServer, bastion } = spec;
  const [builds, brings] = [Boolean(managedSubnets?.length), Boolean(network ?? subnets?.length)];
  const closed = spec.enableExternalNetwork === false;
  const reachable =
    wantsBalancer(spec) || wantsFloatingIP(spec) || apiServer?.fixedIP || spec.controlPlaneEndpoint?.host;
  const mistakes: [unknown, string, string][] = [
    [builds && brings, "managedSubnets", "builds a network, so it cannot stand beside network or subnets"],
    [!builds && !brings, "managedSubnets", "is required, unless network or subnets name your own"],
    [closed && bastion?.floatingIP, "enableExternalNetwork", "cannot be false beside bastion.floatingIP"],
    [
      apiServer?.floatingIP && !wantsFloatingIP(spec),
      "apiServer.floatingIP",
      "is set while floating IPs are turned off",
    ],
    [bastion?.spec?.identityRef, "bastion.spec.identityRef", "is not implemented by Ironherd"],
    [!reachable, "apiServer", "needs a balancer, a floating IP or a fixedIP, unless controlPlaneEndpoint is set"],
  ];
  const ignored: typeof mistakes = [
    [
      !builds && Object.keys(spec.managedNetwork ?? {}).length,
      "managedNetwork",
      "has no effect: your own network is never changed",
    ],
    [
      (!builds || spec.router) && Object.values(spec.managedRouter ?? {}).flat().length,
      "managedRouter",
      "has no effect: your own router is never changed",
    ],
    [closed && spec.externalNetwork, "externalNetwork", "has no effect while enableExternalNetwork is false"],
  ];
  const problems = (rules: typeof mistakes) =>
    rules.filter(([made]) => made).map(([, field, message]) => ({ path: ["spec", ...field.split(".")], message }));
  return [...problems(mistakes), ...problems(ignored).map((problem) => ({ ...problem, warning: true }))];
}

function warningsOf({ apiServer }: OpenStackClusterSpec): Problem[] {
  const { enabled, provider, allowedCIDRs = [] } = apiServer?.managedLoadBalancer ?? {};
  const path = ["spec", "apiServer", "managedLoadBalancer", "allowedCIDRs"];
  const message = "cannot be enforced by the provider ovn: an existing listener stays open to all, and none is added";
  return enabled && provider === "ovn" && allowedCIDRs.length > 0 ? [{ path, message, warning: true }] : [];
}

export const OpenStackCluster = defineInfraCluster({
  version: "v1beta2",
  kind: "OpenStackCluster",
  shortNames: ["osc"],
  description: "A cluster's network, security groups, API address and bastion on OpenStack.",
  spec: clusterSpec,
  status: status.shape,
  immutable: ["identityRef.region"],
  transitions: clusterTransitions,
  columns: [
    { name: "Network", jsonPath: ".status.network.id" },
    { name: "Endpoint", jsonPath: ".spec.controlPlaneEndpoint.host" },
  ],
  check: (object) => (isExternallyManaged(object) ? [] : [...problemsOf(object.spec), ...warningsOf(object.spec)]),
  convertsFrom: {
    v1beta1: [
      { from: "spec.apiServerPort", to: "spec.apiServer.port" },
      { from: "spec.apiServerFixedIP", to: "spec.apiServer.fixedIP" },
      { from: "spec.apiServerFloatingIP", to: "spec.apiServer.floatingIP" },
      { from: "spec.apiServerLoadBalancer", to: "spec.apiServer.managedLoadBalancer" },
      { from: "spec.disableAPIServerFloatingIP", to: "spec.apiServer.enableFloatingIP", convert: inverted },
      { from: "spec.disableExternalNetwork", to: "spec.enableExternalNetwork", convert: inverted },
      {
        from: "spec.disablePortSecurity",
        to: "spec.managedNetwork.enablePortSecurity",
        convert: reversible((off) => (off === false ? undefined : invert(off)), invert),
      },
      { from: "spec.networkMTU", to: "spec.managedNetwork.mtu" },
      { from: "spec.externalRouterIPs", to: "spec.managedRouter.externalIPs" },
      {
        from: "spec.managedSecurityGroups.allNodesSecurityGroupRules",
        to: "spec.managedSecurityGroups.clusterNodesSecurityGroupRules",
      },
      ...machineConversion("spec.bastion.spec"),
      { from: "status.ready", to: "status.initialization.provisioned" },
      { from: "status.apiServerLoadBalancer", to: "status.apiServerManagedLoadBalancer" },
      FAILURE_DOMAINS_FROM_V1BETA1,
    ],
  },
});

export const OpenStackClusterIdentity = defineKind({
  group: OpenStackCluster.group,
  version: "v1alpha1",
  kind: "OpenStackClusterIdentity",
  shortNames: ["osci"],
  namespaced: false,
  description: "Lends one clouds.yaml Secret to several namespaces.",
  spec: z.object({
    secretRef: z.object({ namespace: text, name: text }),
    namespaceSelector: labelSelector.optional().describe("All namespaces unless set."),
  }),
});
