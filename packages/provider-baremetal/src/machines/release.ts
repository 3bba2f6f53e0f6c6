// Releases a host in two writes. The first removes its image and data. The second ends the claim, once the host has
// stopped.

import { dropRecoveryCopy, Label } from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { HostAnnotation, HostLabel } from "../api/names.ts";
import { hasAnnotation, isDriven, phaseOf } from "../hosts/facts.ts";
import { type Context, claimMetadata, poolNameOf, templateReuses } from "./claim.ts";

/** States in which Metal3's operator has nothing of a machine's left to remove. */
const DEPROVISIONED_STATES = ["available", "ready", "unmanaged", "externally provisioned", "deleting"];

export function isVacant(host: BareMetalHost): boolean {
  if (hasAnnotation(host, HostAnnotation.detached)) return true;
  return isDriven(host) ? !phaseOf(host) : DEPROVISIONED_STATES.includes(host.status?.provisioning?.state ?? "");
}

export async function wipe(context: Context, host: BareMetalHost): Promise<void> {
  const { objects, cluster, recorded } = context;
  const reuse = cluster && !cluster.deleting && ((await templateReuses(context)) ?? recorded?.nodeReuse);
  const providerID =
    context.providerID && !hasAnnotation(host, HostAnnotation.claim) ? { providerID: context.providerID } : {};
  const { labels, annotations } = claimMetadata(context, host, { ...providerID, releasing: true });
  await objects.patch(BareMetalHost, host, {
    metadata: {
      labels: { ...labels, [HostLabel.nodeReuse]: reuse ? poolNameOf(context) : undefined },
      annotations: { ...annotations, [HostAnnotation.reboot]: null },
    },
    spec: {
      online: host.spec.disablePowerOff ?? false,
      image: null,
      customDeploy: null,
      userData: null,
      metaData: null,
      networkData: null,
    },
  });
}

export async function unclaim({ objects }: Context, host: BareMetalHost): Promise<void> {
  await objects.patch(BareMetalHost, await dropRecoveryCopy(objects, BareMetalHost, host), {
    metadata: {
      labels: { [Label.clusterName]: null },
      annotations: { [HostAnnotation.claim]: null, [HostAnnotation.boot]: null },
    },
    spec: { consumerRef: null },
  });
}
