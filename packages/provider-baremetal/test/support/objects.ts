export const INFRA = "infrastructure.cluster.x-k8s.io";
export const ISO = "http://images.invalid/node.iso";
export const LIVE = { image: { url: ISO, diskFormat: "live-iso" } };
export const PXE = { customDeploy: { method: "pxe" } };
export const USER_DATA = "#cloud-config\nruncmd: [echo für dich]\n";

export const object = (apiVersion, kind, name, spec, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  spec,
});
export const capi = (...args) => object("cluster.x-k8s.io/v1beta2", ...args);
export const metal3 = (...args) => object(`${INFRA}/v1beta2`, ...args);
export const secret = (name, stringData) => ({ apiVersion: "v1", kind: "Secret", metadata: { name }, stringData });

export const cluster = ({ name = "demo", spec = {}, metadata = {} } = {}) => [
  capi("Cluster", name, { infrastructureRef: { apiGroup: INFRA, kind: "Metal3Cluster", name } }),
  metal3("Metal3Cluster", name, { controlPlaneEndpoint: { host: "api.invalid", port: 6443 }, ...spec }, metadata),
  secret(`${name}-bootstrap`, { value: USER_DATA }),
];

const machineSpec = (clusterName, kind, name) => ({
  clusterName,
  version: "v1.34.0",
  bootstrap: { dataSecretName: `${clusterName}-bootstrap` },
  infrastructureRef: { apiGroup: INFRA, kind, name },
});

export const machine = (name, spec: object = LIVE, { clusterName = "demo", metadata = {} } = {}) => [
  capi("Machine", name, machineSpec(clusterName, "Metal3Machine", name)),
  metal3("Metal3Machine", name, spec, metadata),
];

export const pool = (replicas, spec: object = LIVE, { name = "pool", nodeReuse = false } = {}) => [
  metal3("Metal3MachineTemplate", name, { nodeReuse, template: { spec } }),
  capi("MachineDeployment", name, {
    clusterName: "demo",
    replicas,
    template: { spec: machineSpec("demo", "Metal3MachineTemplate", name) },
  }),
];

export const host = (name, spec = {}, metadata = {}) =>
  object("metal3.io/v1alpha1", "BareMetalHost", name, spec, metadata);

/** A host and its Secret. */
export const hostAt = (
  name,
  address,
  { username, password },
  { spec = {}, metadata = {}, bmc = {}, keys = {} } = {},
) => [
  host(name, { bmc: { address, credentialsName: `${name}-bmc`, ...bmc }, ...spec }, metadata),
  secret(`${name}-bmc`, { username, password, ...keys }),
];

/** One for each of a Redfish simulator's servers: node0, node1 and so on. */
export const hostsOf = (lab, more = {}) =>
  lab.servers.flatMap((server) => hostAt(server.id, lab.addressOf(server), lab, more));
