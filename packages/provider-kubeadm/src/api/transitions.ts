// The edits to a KubeadmControlPlane that are refused.

import { celHas, type Kind } from "@ironherd/core/provider";
import { isSupported, minorOf, OLDEST_MINOR } from "./version.ts";

/** As stored, so without defaults. */
interface Stored {
  spec: {
    version: string;
    replicas?: number;
    rollout?: { strategy?: { rollingUpdate?: { maxSurge?: number | string } } };
    kubeadmConfigSpec?: { clusterConfiguration?: { etcd?: { external?: object } } };
  };
  status?: { version?: string };
}

const CLUSTER = "kubeadmConfigSpec.clusterConfiguration";
const EXTERNAL_ETCD = `spec.${CLUSTER}.etcd.external`;
const MAX_SURGE = "spec.rollout.strategy.rollingUpdate.maxSurge";

const isV1 = (version: string) => `${version}.matches('^v?1[.][0-9]{1,4}[.]')`;
const minor = (version: string) => `int(${version}.split('.')[1])`;
const skipsFrom = (from: string) =>
  `${isV1(from)} && ${minor(from)} >= ${OLDEST_MINOR} && (!${isV1("self.spec.version")} || ${minor("self.spec.version")} > ${minor(from)} + 1)`;

/** Going by the oldest Machine lets a version that was stored by mistake be taken back. */
const skipsMinor = {
  cel: `${celHas("oldSelf.status.version")} ? ${skipsFrom("oldSelf.status.version")} : ${skipsFrom("oldSelf.spec.version")}`,
  reads: ["status.version"],
  test(before: Stored, after: Stored) {
    const from = before.status?.version ?? before.spec.version;
    return isSupported(from) && !(minorOf(after.spec.version) <= minorOf(from) + 1);
  },
};

const evenWithLocalEtcd = {
  cel: `self.spec.replicas % 2 == 0 && !${celHas(`self.${EXTERNAL_ETCD}`)}`,
  reads: [EXTERNAL_ETCD],
  test: (_: Stored, { spec: { replicas = 1, kubeadmConfigSpec } }: Stored) =>
    replicas % 2 === 0 && !kubeadmConfigSpec?.clusterConfiguration?.etcd?.external,
};

const noRoomToRoll = {
  cel: `${celHas(`self.${MAX_SURGE}`)} && string(self.${MAX_SURGE}) == '0' && (!has(self.spec.replicas) || self.spec.replicas < 3)`,
  reads: [MAX_SURGE, "spec.replicas"],
  test: (_: Stored, { spec: { replicas = 1, rollout } }: Stored) =>
    String(rollout?.strategy?.rollingUpdate?.maxSurge) === "0" && replicas < 3,
};

/** While a condition blames the stored spec, the edit may be the correction. */
const wasAccepted = {
  cel: `!(${celHas("oldSelf.status.conditions")} && oldSelf.status.conditions.exists(c, has(c.type) && c.type == 'SpecAccepted'))`,
  reads: ["status.conditions"],
  test: ({ status }: { status?: { conditions?: { type: string }[] } }) =>
    !status?.conditions?.some(({ type }) => type === "SpecAccepted"),
};

export const transitions: Kind["transitions"] = [
  {
    field: "version",
    edits: ["change"],
    when: [skipsMinor],
    message: "cannot skip a minor version: go to the one after the oldest Machine's first",
  },
  {
    field: "replicas",
    edits: ["add", "change"],
    when: [evenWithLocalEtcd],
    message: "must be odd, since each Machine runs a member of etcd",
  },
  { field: "replicas", edits: ["change"], when: [noRoomToRoll], message: "must be 3 or more while maxSurge is 0" },
  {
    field: "rollout.strategy.rollingUpdate.maxSurge",
    edits: ["add", "change"],
    when: [noRoomToRoll],
    message: "can be 0 only with 3 replicas or more",
  },
  {
    field: `${CLUSTER}.etcd.external`,
    edits: ["add", "remove"],
    when: [wasAccepted],
    message: "cannot be added or removed: etcd's data would be left behind",
  },
  { field: `${CLUSTER}.controlPlaneEndpoint`, edits: ["add"], when: [wasAccepted], message: "cannot be set later" },
  {
    field: `${CLUSTER}.certificatesDir`,
    edits: ["add"],
    default: "/etc/kubernetes/pki",
    when: [wasAccepted],
    message: "cannot be set later",
  },
  { field: `${CLUSTER}.caCertificateValidityPeriodDays`, when: [wasAccepted] },
];
