/** On control-plane Machines. They are stored, so none may change its meaning. */
export const OwnAnnotation = {
  /** `field=digest,...` for the last `kubeadmConfigSpec` with which the Machine was up to date. */
  configDigests: "ironherd.io/kubeadm-config",
  /** "local" or "external". */
  etcd: "ironherd.io/etcd",
  /** The API server's port, unless the config names one. */
  defaultBindPort: "ironherd.io/default-bind-port",
} as const;
