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

type PersistentVolumeClaim = KubeObject & { spec?: { volumeName?: string } };
export const PersistentVolumeClaim = builtin<PersistentVolumeClaim>("", "PersistentVolumeClaim");

type PersistentVolume = KubeObject & { spec?: { csi?: { driver: string; volumeHandle: string } } };
export const PersistentVolume = builtin<PersistentVolume>("", "PersistentVolume", { namespaced: false });

type VolumeAttachment = KubeObject & { spec: { nodeName: string; source: { persistentVolumeName?: string } } };
export const VolumeAttachment = builtin<VolumeAttachment>("storage.k8s.io", "VolumeAttachment", { namespaced: false });
