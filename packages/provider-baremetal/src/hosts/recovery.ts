// A host's claim is in its own metadata and spec, so replacing it with its manifest would make it look free.

import {
  type Essentials,
  Label,
  type Client,
  type ReconcileContext,
  recover,
  recovered,
  withRecoveryCopy,
} from "@ironherd/core/provider";
import { BareMetalHost } from "../api/host.ts";
import { DRIVER_FINALIZER, HostAnnotation, OPERATOR_FINALIZER } from "../api/names.ts";

const OWNERSHIP_ANNOTATIONS = [HostAnnotation.driver, HostAnnotation.paused, HostAnnotation.claim];

const OF_ANY_HOST: Essentials = {
  annotations: [...OWNERSHIP_ANNOTATIONS, HostAnnotation.boot],
  finalizers: [DRIVER_FINALIZER],
};

const OF_A_CLAIMED_HOST: Essentials = {
  ...OF_ANY_HOST,
  labels: [Label.clusterName],
  fields: ["consumerRef", "image", "customDeploy", "userData", "metaData", "networkData", "automatedCleaningMode"],
};

const countOwnershipFields = ({ metadata, spec }: BareMetalHost) =>
  [
    ...OWNERSHIP_ANNOTATIONS.map((key) => metadata.annotations?.[key]),
    metadata.labels?.[Label.clusterName],
    spec?.consumerRef,
  ].filter((value) => value !== undefined).length;

/** A release takes the image and the phase away on purpose, so their absence alone is no loss. */
const isStripped = (host: BareMetalHost) =>
  !host.metadata.finalizers?.includes(OPERATOR_FINALIZER) &&
  countOwnershipFields(recovered(host)) > countOwnershipFields(host);

/** For reading only. */
export const recoveredHost = (host: BareMetalHost) => (isStripped(host) ? recovered(host) : host);

export const recoverHost = async (objects: Client, host: BareMetalHost) =>
  isStripped(host) ? recover(objects, BareMetalHost, host) : host;

type Status = NonNullable<BareMetalHost["status"]>;

/** Only for a host that the built-in driver is driving. Any other's status, and any other pause, is not ours. */
export function withCopy({ clock }: ReconcileContext, host: BareMetalHost, status: Status): Status {
  const essentials = host.spec.consumerRef?.kind === "Metal3Machine" ? OF_A_CLAIMED_HOST : OF_ANY_HOST;
  const stamp = { now: clock.now(), generation: host.metadata.generation };
  return { ...status, conditions: withRecoveryCopy(status.conditions, host, essentials, stamp) };
}
