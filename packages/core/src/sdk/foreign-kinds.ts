// Defaults for the kinds of other projects. They hold whichever providers are loaded, because a move must also pause
// hosts that only Metal3's own operator manages, and plugins built before there were hooks declare none.

import { tombstoneOf } from "../api/hold.ts";
import { digest } from "../api/json.ts";
import { ConfigMap } from "../api/kinds/builtin.ts";
import { Annotation, annotationOf } from "../api/meta.ts";
import type { GroupKind, KubeObject, ObjectRef } from "../api/object.ts";
import type { Client } from "../runtime/client.ts";
import type { KindHooks } from "./hooks.ts";

const HOST = { group: "metal3.io", kind: "BareMetalHost" };
const METAL3_PAUSE = "baremetalhost.metal3.io/paused";

/** On a host that Ironherd drives, Metal3's pause is permanent and keeps Metal3's operator off it. */
const isDriven = (host: KubeObject) => annotationOf(host, METAL3_PAUSE) === "ironherd.io/driver";

const hostTombstoneOf = ({ namespace, name }: ObjectRef) =>
  tombstoneOf({ namespace, name: `host.${name.length > 200 ? digest(name, 32) : name}` });

export const FOREIGN_KINDS: KindHooks[] = [
  {
    kind: HOST,
    move: {
      withNamespace: true,
      pauseAnnotation: (host) => (isDriven(host) ? Annotation.paused : METAL3_PAUSE),
      reportsPause: isDriven,
      // A spare host has no Cluster whose tombstone would hold it, should GitOps declare it again.
      tombstone: (host) =>
        isDriven(host) ? { metadata: hostTombstoneOf(host.metadata), data: { host: host.metadata.name } } : undefined,
    },
  },
];

/** Upstream's kinds that Ironherd lacks, as of the releases that each provider follows. */
export const UNSUPPORTED_KINDS = [
  { kinds: ["ExtensionConfig"], instead: "Use a class's inline patches" },
  {
    kinds: ["ROSACluster", "ROSAControlPlane", "ROSAMachinePool", "ROSANetwork", "ROSARoleConfig"],
    instead: "Keep ROSA clusters in a management cluster with the Go AWS provider",
  },
];

const PROVIDER_NAMES: [kinds: RegExp, name: string][] = [
  [/^K0s/, "k0smotron"],
  [/^RKE2/, "the RKE2 provider"],
  [/^Talos/, "the Talos provider"],
  [/^KThrees/, "the k3s provider"],
  [/^(AWSManaged|AWSFargate|EKS|Nodeadm)/, "the Go AWS provider"],
];

/** Names the controller of a bootstrap, control-plane or infrastructure kind. Undefined for any other kind. */
export function controllerFor({ group, kind }: GroupKind): string | undefined {
  const role = /^(bootstrap|controlplane|infrastructure)\.cluster\.x-k8s\.io$/.exec(group)?.[1];
  const name = PROVIDER_NAMES.find(([kinds]) => kinds.test(kind))?.[1] ?? "its own provider";
  return role && `the ${role.replace("controlplane", "control-plane")} controller of ${name}`;
}

/** The API groups of Cluster API and its providers. */
export const PROVIDER_GROUPS = /(^|\.)(cluster\.x-k8s|metal3)\.io$/;

/** The kinds that fields name without saying so, and those that annotations name as `namespace/name`. */
export const REFERENCE_FIELDS = new Map([["dataTemplate", "Metal3DataTemplate"]]);
export const REFERENCE_ANNOTATIONS = new Map([["metal3.io/BareMetalHost", HOST]]);

/** Says where a BareMetalHost of this name has moved to, if it has. Nothing here may then act on it. */
export async function departureOfHost(objects: Client, host: ObjectRef): Promise<string | undefined> {
  const tombstone = await objects.fetch(ConfigMap, hostTombstoneOf(host));
  if (!tombstone) return undefined;
  return (
    `This BareMetalHost was moved to ${tombstone.data?.movedTo ?? "another manager"} and is ignored here. ` +
    `If no manager controls it there, delete the ConfigMap ${tombstone.metadata.name} to manage it here again`
  );
}
