import { defineProvider } from "@ironherd/core/provider";
import { KubeadmConfig, KubeadmConfigTemplate, KubeadmControlPlane, referencesOf } from "./api/kinds.ts";
import { generate, versionSkew } from "./bootstrap/generate.ts";
import { renewToken } from "./bootstrap/tokens.ts";
import { forecast } from "./control-plane/forecast.ts";
import { reconcile } from "./control-plane/reconcile.ts";
import { HOOK } from "./control-plane/replicas.ts";
import { kubeconfigController } from "./pki/kubeconfig.ts";

export { KubeadmConfig, KubeadmConfigTemplate, KubeadmControlPlane };

export default defineProvider({
  name: "kubeadm",
  description: "Bootstrap data, certificates and a highly available control plane, with kubeadm.",
  kinds: [KubeadmConfig, KubeadmConfigTemplate, KubeadmControlPlane],
  bootstrap: { kind: KubeadmConfig, generate, blocks: versionSkew, renew: renewToken },
  controlPlane: {
    kind: KubeadmControlPlane,
    finalizer: "kubeadm.controlplane.cluster.x-k8s.io",
    hook: HOOK,
    reconcile,
    forecast,
  },
  replaces: [
    {
      name: "kubeadm",
      type: "BootstrapProvider",
      version: "v1.14.0",
      lease: "kubeadm-bootstrap-manager-leader-election-capi",
    },
    {
      name: "kubeadm",
      type: "ControlPlaneProvider",
      version: "v1.14.0",
      lease: "kubeadm-control-plane-manager-leader-election-capi",
    },
  ],
  // It writes only through the stores and their port-forwards, which a dry run replaces.
  interceptsWrites: true,
  move: { references: referencesOf },
  controllers: () => [kubeconfigController()],
});
