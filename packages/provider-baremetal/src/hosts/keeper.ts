// Keeps a claim as it was made, whoever drives the host.

import { clusterNameOf, type Controller, done, isDeleting, pauseOf, readCluster } from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { Metal3Machine } from "../api/machine.ts";
import { HostAnnotation, MachineAnnotation } from "../api/names.ts";
import { claimOn, isPausedItself, noting } from "./facts.ts";
import { recoveredHost } from "./recovery.ts";
import { isNeedlessReboot } from "./repair.ts";

export const claimKeeper: Controller<BareMetalHost> = {
  name: "baremetalhost-claim",
  type: BareMetalHost,
  async reconcile(host, { objects }) {
    const claim = claimOn(host);
    if (!claim || claim.releasing || isPausedItself(host)) return done;
    const cluster = await readCluster(objects, host, clusterNameOf(recoveredHost(host)));
    const { namespace, name } = host.metadata;
    const machine = await objects.get(Metal3Machine, { namespace, name: claim.machine });
    if (!machine || isDeleting(machine) || pauseOf(host, cluster) || pauseOf(machine, cluster)) return done;

    const reboot = (await isNeedlessReboot(objects, host, machine)) ? null : undefined;
    // Applying the host's manifest again may have brought back its `online: false`.
    await objects.patch(BareMetalHost, host, {
      ...noting({ [HostAnnotation.reboot]: reboot }),
      spec: { online: true },
    });
    if ((machine.spec as { providerID?: string }).providerID !== claim.providerID) return done;
    const annotations = { [MachineAnnotation.host]: `${namespace}/${name}`, [MachineAnnotation.hostUuid]: claim.uuid };
    await objects.patch(Metal3Machine, machine, noting(annotations));
    return done;
  },
};
