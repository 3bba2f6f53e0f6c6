// The edits to an OpenStackCluster and an OpenStackMachine that are refused.

import { digest, type Kind } from "@ironherd/core/provider";

/** The fields that these rules read. */
interface Cluster {
  spec: { subnets?: { id?: string }[]; apiServer?: { managedLoadBalancer?: { enabled?: boolean } } };
  status?: { network?: { subnets?: { id?: string }[] } };
}

const BALANCER = "apiServer.managedLoadBalancer";
const ENDPOINT_HOST = "spec.controlPlaneEndpoint.host";

/** CEL cannot afford to compare unbounded lists entry by entry, so the API server sees only a change of length. */
const lengthDiffers = (field: string) =>
  `(has(oldSelf.spec.${field}) ? size(oldSelf.spec.${field}) : 0) != (has(self.spec.${field}) ? size(self.spec.${field}) : 0)`;

const same = (a: unknown, b: unknown) => digest([a], 32) === digest([b], 32);

/** A filter may give way to the ID of a subnet in use. */
const otherSubnets = {
  cel: lengthDiffers("subnets"),
  test({ spec: { subnets: was = [] }, status }: Cluster, after: Cluster) {
    const { subnets = [] } = after.spec;
    const isInUse = (id?: string) => status?.network?.subnets?.some((subnet) => subnet.id === id);
    return was.length !== subnets.length || subnets.some((one, index) => !same(one, was[index]) && !isInUse(one.id));
  },
};

const balancerWasOn = {
  cel: `has(oldSelf.spec.apiServer) && has(oldSelf.spec.${BALANCER}) && (!has(oldSelf.spec.${BALANCER}.enabled) || oldSelf.spec.${BALANCER}.enabled)`,
  reads: [`spec.${BALANCER}.enabled`],
  test: ({ spec: { apiServer } }: Cluster) =>
    apiServer?.managedLoadBalancer !== undefined && apiServer.managedLoadBalancer.enabled !== false,
};

const NOT_OFF = "cannot be turned off once it is on";

export const clusterTransitions: Kind["transitions"] = [
  ...[
    "managedSubnets.0.cidr",
    "managedSubnets.0.allocationPools",
    "managedNetwork.mtu",
    "managedNetwork.enablePortSecurity",
    "managedRouter",
    "router",
    "externalNetwork",
    "tags",
  ].map((field) => ({ field })),
  { field: "controlPlaneEndpoint.host", edits: ["change"], default: "" },
  { field: "controlPlaneEndpoint.port", edits: ["change"], default: 0 },
  { field: "identityRef.region", edits: ["add"], message: "cannot be set later" },
  { field: "network.id", inUse: "status.network.id" },
  { field: "network.filter", edits: ["add", "change"] },
  { field: "subnets", when: [otherSubnets] },
  { field: "enableExternalNetwork", default: true },
  { field: "managedSecurityGroups", edits: ["remove"], message: "cannot be removed" },
  { field: "apiServer.enableFloatingIP", default: true },
  { field: "apiServer.floatingIP", inUse: ENDPOINT_HOST },
  { field: "apiServer.fixedIP", inUse: ENDPOINT_HOST },
  { field: "apiServer.port", inUse: "spec.controlPlaneEndpoint.port" },
  { field: BALANCER, edits: ["remove"], when: [balancerWasOn], message: NOT_OFF },
  { field: `${BALANCER}.enabled`, default: true, when: [balancerWasOn], message: NOT_OFF },
  ...["network", "subnets", "provider", "flavor", "availabilityZone"].map((field) => ({
    field: `${BALANCER}.${field}`,
    when: [balancerWasOn],
  })),
];

type Machine = { spec: { ports?: { allowedAddressPairs?: unknown }[] } };

const portsOf = ({ spec: { ports = [] } }: Machine) => ports.map(({ allowedAddressPairs: _pairs, ...port }) => port);

export const portsTransition = {
  field: "ports",
  when: [
    {
      cel: lengthDiffers("ports"),
      test: (before: Machine, after: Machine) => !same(portsOf(before), portsOf(after)),
    },
  ],
};
