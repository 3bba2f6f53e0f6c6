/** 34 for v1.34.2. */
export const minorOf = (version: string) => Number(/^v?1\.(\d+)\./.exec(version)?.[1]);

export const withPrefix = (version: string) => version.replace(/^v?/, "v");

/** Before it, each version had a kubelet ConfigMap of its own. */
export const OLDEST_MINOR = 24;

export const isSupported = (version: string) => minorOf(version) >= OLDEST_MINOR;
export const SUPPORTED = `v1.${OLDEST_MINOR} or later`;

/** Whether this version's kubeadm reads kubeadm.k8s.io/v1beta4, and not only v1beta3. */
export const readsV1beta4 = (version: string) => minorOf(version) >= 31;

/** Without it, the kubelet of a new machine may talk to an older API server than itself. v1.36 has no such gate. */
export const skewGates = (version: string): Record<string, boolean> =>
  minorOf(version) >= 31 && minorOf(version) < 36 ? { ControlPlaneKubeletLocalMode: true } : {};
