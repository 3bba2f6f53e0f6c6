// These are stored in users' clusters: none may change its meaning.

export const HostAnnotation = {
  paused: "baremetalhost.metal3.io/paused",
  detached: "baremetalhost.metal3.io/detached",
  savedStatus: "baremetalhost.metal3.io/status",
  unhealthy: "capm3.metal3.io/unhealthy",
  /** Alone it asks for one power cycle. With "/any-key" it keeps the host off while it is there. */
  reboot: "reboot.metal3.io",

  driver: "ironherd.io/driver",
  claim: "ironherd.io/claim",
  /** How far the built-in driver has come. Unlike a status, it survives every kind of backup. */
  boot: "ironherd.io/boot",
  cipherSuite: "ironherd.io/ipmi-cipher-suite",
} as const;

export const DRIVERS = ["builtin", "metal3"];

export const MachineAnnotation = {
  host: "metal3.io/BareMetalHost",
  /** The `uuid` in the host's metadata: its UID when it was claimed, which a move then changes. */
  hostUuid: "ironherd.io/host-uuid",
} as const;

export const HostLabel = {
  nodeReuse: "infrastructure.cluster.x-k8s.io/node-reuse",
  failureDomain: "infrastructure.cluster.x-k8s.io/failure-domain",
} as const;

export const NODE_UUID_LABEL = "metal3.io/uuid";

export const OPERATOR_FINALIZER = "baremetalhost.metal3.io";
/** On a host that the built-in driver would still have to turn off. */
export const DRIVER_FINALIZER = "ironherd.io/host";

/** As the value of Metal3's pause, it keeps Metal3's operator off a host and does not pause the built-in driver. */
export const DRIVER_PAUSE = "ironherd.io/driver";

export const IpamFinalizer = {
  pool: "ippool.ipam.metal3.io",
  claim: "ipclaim.ipam.metal3.io",
  address: "ipaddress.ipam.metal3.io",
} as const;

/** On an IPClaim: the address that it asks for, or has been given. */
export const REQUESTED_ADDRESS = "ipAddress";

/** On an IPClaim: the identity of the Metal3Machine that made it. Unlike an owner, it survives every kind of backup. */
export const CLAIMANT_LABEL = "ironherd.io/machine-identity";
