import { Annotation, type Manifest, readJson, type Reference, Secret, secretBytes } from "@ironherd/core/provider";
import { parseCloudsYaml } from "../client/clouds-yaml.ts";
import type { Launch } from "../machine/launch.ts";
import { OpenStackClusterIdentity } from "./cluster.ts";
import { OpenStackFloatingIPPool } from "./floating-ip-pool.ts";
import type { IdentityRef } from "./references.ts";

interface Referring {
  identityRef?: Partial<IdentityRef>;
  secretRef?: { namespace?: string; name?: string };
  floatingIPPoolRef?: { apiGroup?: string; kind?: string; name?: string };
  template?: { spec?: Referring };
}

function heldByLaunch({ annotations }: Manifest["metadata"]): IdentityRef | undefined {
  // A malformed record is reported in the machine's own condition.
  const inputs = readJson<{ inputs?: Launch } | null>(annotations?.[Annotation.launch])?.inputs;
  return inputs?.holdsCredentials ? inputs.identityRef : undefined;
}

function warningsAbout(secret: Secret, cloudName = ""): string[] {
  const file = secretBytes(secret, "clouds.yaml");
  try {
    const warning = file && parseCloudsYaml(file, cloudName, secretBytes(secret, "cacert")).warning;
    return warning ? [`names a Secret whose ${warning}`] : [];
  } catch {
    // The object's own condition tells of credentials that cannot be used.
    return [];
  }
}

/** The credentials that an object names, which are checked by `up`, carried by a move and held until it is gone. */
function credentialsOf({ kind, metadata, spec }: Manifest): Reference[] {
  const { identityRef: own, secretRef, template } = (spec ?? {}) as Referring;
  if (kind === OpenStackClusterIdentity.kind) {
    const { namespace, name } = secretRef ?? {};
    return name ? [{ group: Secret.group, kind: Secret.kind, namespace, name, path: ["spec", "secretRef"] }] : [];
  }
  const { type, name, cloudName } = own ?? template?.spec?.identityRef ?? heldByLaunch(metadata) ?? {};
  const target = type === "ClusterIdentity" ? OpenStackClusterIdentity : Secret;
  const path = template ? ["spec", "template", "spec", "identityRef"] : ["spec", "identityRef"];
  const warnings = target === Secret ? (secret: object) => warningsAbout(secret as Secret, cloudName) : undefined;
  return name ? [{ group: target.group, kind: target.kind, name, path, warnings }] : [];
}

export function referencesOf(object: Manifest): Reference[] {
  const { floatingIPPoolRef, template } = (object.spec ?? {}) as Referring;
  const {
    apiGroup: group = OpenStackFloatingIPPool.group,
    kind,
    name,
  } = floatingIPPoolRef ?? template?.spec?.floatingIPPoolRef ?? {};
  const path = [...(template ? ["spec", "template"] : []), "spec", "floatingIPPoolRef"];
  return [...credentialsOf(object), ...(kind && name ? [{ group, kind, name, path, mayComeLater: true }] : [])];
}
