import { type Manifest, type Reference, Secret } from "@ironherd/core";
import { OpenStackClusterIdentity } from "./cluster.ts";
import type { IdentityRef } from "./references.ts";

interface Referring {
  identityRef?: Partial<IdentityRef>;
  secretRef?: { namespace?: string; name?: string };
  template?: { spec?: Referring };
}

/** The credentials that an object names, which are checked by `up`, carried by a move and held until it is gone. */
export function referencesOf({ kind, spec }: Manifest): Reference[] {
  const { identityRef: own, secretRef, template } = (spec ?? {}) as Referring;
  if (kind === OpenStackClusterIdentity.kind) {
    const { namespace, name } = secretRef ?? {};
    return name ? [{ group: Secret.group, kind: Secret.kind, namespace, name, path: ["spec", "secretRef"] }] : [];
  }
  const { type, name } = own ?? template?.spec?.identityRef ?? {};
  const target = type === "ClusterIdentity" ? OpenStackClusterIdentity : Secret;
  const path = own ? ["spec", "identityRef"] : ["spec", "template", "spec", "identityRef"];
  return name ? [{ group: target.group, kind: target.kind, name, path }] : [];
}
