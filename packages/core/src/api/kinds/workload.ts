// What drains and add-ons read in a workload cluster.

import type { KubeObject } from "../object.ts";
import { builtin } from "./builtin.ts";

export interface Pod extends KubeObject {
  spec?: { nodeName?: string; volumes?: { persistentVolumeClaim?: { claimName: string } }[] };
  status?: { phase?: string };
}
export const Pod = builtin<Pod>("", "Pod", { hasStatus: true });

export const Service = builtin("", "Service");

export const DaemonSet = builtin("apps", "DaemonSet");

export const PersistentVolumeClaim = builtin<KubeObject & { spec?: { volumeName?: string } }>(
  "",
  "PersistentVolumeClaim",
);

export const PersistentVolume = builtin<KubeObject & { spec?: { csi?: { driver: string; volumeHandle: string } } }>(
  "",
  "PersistentVolume",
  { namespaced: false },
);

export const VolumeAttachment = builtin<
  KubeObject & { spec: { nodeName: string; source: { persistentVolumeName?: string } } }
>("storage.k8s.io", "VolumeAttachment", { namespaced: false });
