// Corrects drift on a claimed host, whichever driver manages it.

import {
  type Client,
  clusterNameOf,
  defineController,
  done,
  holdOf,
  isDeleting,
  type ReconcileContext,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { Metal3Machine } from "../api/machine.ts";
import { HostAnnotation, MachineAnnotation } from "../api/names.ts";
import { claimOn, annotationPatch, ownPauseOf } from "./facts.ts";
import { recoveredHost } from "./recovery.ts";
import { isNeedlessReboot } from "./repair.ts";

/** The claim is also left alone while the Metal3Machine that made it is paused. */
async function pausedBy(host: BareMetalHost, { objects }: ReconcileContext) {
  const machine = await claimantOf(host, objects);
  return ownPauseOf(host) ?? (machine && holdOf(machine, undefined));
}

async function claimantOf(host: BareMetalHost, objects: Client) {
  const claim = claimOn(host);
  return claim && !claim.releasing
    ? objects.get(Metal3Machine, { namespace: host.metadata.namespace, name: claim.machine })
    : undefined;
}

async function reconcile(host: BareMetalHost, { objects }: ReconcileContext) {
  const [claim, machine] = [claimOn(host), await claimantOf(host, objects)];
  if (!claim || !machine || isDeleting(machine)) return done;
  const { namespace, name } = host.metadata;
  const reboot = (await isNeedlessReboot(objects, host, machine)) ? null : undefined;
  // Applying the host's manifest again may have brought back its `online: false`.
  await objects.patch(BareMetalHost, host, {
    ...annotationPatch({ [HostAnnotation.reboot]: reboot }),
    spec: { online: true },
  });
  if ((machine.spec as { providerID?: string }).providerID !== claim.providerID) return done;
  const annotations = { [MachineAnnotation.host]: `${namespace}/${name}`, [MachineAnnotation.hostUuid]: claim.uuid };
  await objects.patch(Metal3Machine, machine, annotationPatch(annotations));
  return done;
}

export const claimController = () =>
  defineController({
    name: "baremetalhost-claim",
    for: BareMetalHost,
    clusterName: (host) => clusterNameOf(recoveredHost(host)),
    pause: "skip",
    pausedBy,
    reconcile,
    // A claimed host serves its Machine until that is gone.
    finalize: reconcile,
  });
