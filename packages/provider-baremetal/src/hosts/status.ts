// A driven host's status, in the form that Metal3's CRD accepts. It is only a report: no step rests on it. Pure.

import {
  conditionsOf,
  type Hold,
  isDeleting,
  type ReconcileContext,
  pausedCondition,
  type ProviderError,
  refusalOf,
} from "@ironherd/core/provider";
import { BareMetalHost, type Hardware } from "../api/host.ts";
import { HostAnnotation } from "../api/names.ts";
import {
  awaitsData,
  awaitsInstallation,
  unsupportedFields,
  hasImage,
  hasAnnotation,
  isLiveIso,
  phaseOf,
} from "./facts.ts";

export type Delivery = "ConfigDrive" | "URL" | "NoSecondDrive" | "LeftToSite";

/** What one reconcile has read from the BMC. */
export interface BmcObservation {
  poweredOn?: boolean;
  hardware?: Hardware;
  delivery?: Delivery;
  /** Null where it went well. */
  failure?: ProviderError | null;
}

type Status = NonNullable<BareMetalHost["status"]>;

const condition = (holds: boolean, reason: string, message = "") => ({
  status: holds ? ("True" as const) : ("False" as const),
  reason,
  message,
});

const STATES = {
  stopping: "provisioning",
  starting: "provisioning",
  booted: "provisioned",
  joined: "provisioned",
  releasing: "deprovisioning",
};

function stateOf(host: BareMetalHost, { poweredOn }: BmcObservation): string {
  const phase = phaseOf(host);
  if (phase) return awaitsInstallation(host) ? "provisioning" : STATES[phase];
  if (host.spec.externallyProvisioned) return "externally provisioned";
  const registered = poweredOn !== undefined || (host.status?.provisioning?.state || "registering") !== "registering";
  return registered ? "available" : "registering";
}

function errorTypeOf(state: string, { reason }: ProviderError): string {
  if (state.endsWith("provisioning")) return "provisioning error";
  if (state === "registering") return "registration error";
  if (reason === "Transient") return "power management error";
  return state === "available" ? "registration error" : "provisioned registration error";
}

function errorsOf(before: Status | undefined, state: string, { failure }: BmcObservation): Status {
  const { errorType, errorMessage = "", errorCount = 0 } = failure === null ? {} : (before ?? {});
  if (!failure) return { errorType, errorMessage, errorCount };
  return { errorType: errorTypeOf(state, failure), errorMessage: failure.message, errorCount: errorCount + 1 };
}

export const urlSecretName = ({ metadata }: BareMetalHost) => `${metadata.name.slice(0, 230)}-ironherd-data`;

function dataServedCondition(host: BareMetalHost, delivery: Delivery) {
  const secret = `the NoCloud URL in the Secret ${urlSecretName(host)}`;
  const messages = {
    ConfigDrive: `A config drive is mounted until the Node joins. The data is also at ${secret}`,
    URL: `The site's installer must hand the host ${secret}`,
    NoSecondDrive: `The BMC has no second drive for a config drive, so the image must find ${secret}`,
    LeftToSite: `The manager has no IRONHERD_BAREMETAL_DATA_LISTEN, so the site must deliver the Secrets that the spec names`,
  };
  return condition(delivery !== "LeftToSite", delivery, messages[delivery]);
}

function diskImageCondition(host: BareMetalHost) {
  const { spec } = host;
  const limit = "Ironherd's built-in driver writes no disk image, and erases no disk";
  const pending = awaitsInstallation(host) ? ", and the host is provisioning until its Node joins" : "";
  if (!isLiveIso(spec))
    return condition(
      false,
      "LeftToNetworkInstaller",
      `${limit}. It boots the site's own installer from the network${pending}`,
    );
  return spec.customDeploy
    ? condition(false, "LeftToInstallerISO", `${limit}. It boots the ISO once`)
    : condition(false, "LiveISO", `${limit}. The host runs from the ISO`);
}

function specAcceptedCondition(host: BareMetalHost) {
  const unsupported = unsupportedFields(host).join(", ");
  const refusal =
    refusalOf(BareMetalHost, host) ?? (unsupported && `The built-in driver does not implement ${unsupported}`);
  return refusal ? condition(false, "InvalidSpec", refusal) : undefined;
}

export function statusOf(ctx: ReconcileContext, host: BareMetalHost, observed: BmcObservation): Status {
  const { status: before, spec } = host;
  const state = stateOf(host, observed);
  const errors = errorsOf(before, state, observed);
  const { delivery } = observed;
  const conditions = conditionsOf(ctx, host, {
    Paused: condition(false, "NotPaused"),
    SpecAccepted: specAcceptedCondition(host),
    DiskImageWritten: hasImage(host) ? diskImageCondition(host) : undefined,
    ...(awaitsData(host) ? delivery && { DataServed: dataServedCondition(host, delivery) } : { DataServed: undefined }),
    Deleting:
      isDeleting(host) && spec.consumerRef
        ? condition(true, "WaitingForRelease", `It stays while ${spec.consumerRef.name} has it: delete that Machine`)
        : undefined,
  });
  const health = errors.errorType ? "error" : "OK";
  return {
    ...before,
    ...errors,
    conditions,
    provisioning: { ID: "", ...before?.provisioning, state },
    operationalStatus: hasAnnotation(host, HostAnnotation.detached) ? "detached" : health,
    poweredOn: observed.poweredOn ?? before?.poweredOn ?? false,
    hardware: observed.hardware ?? before?.hardware,
  };
}

/** Nothing but the condition changes. */
export function pausedStatus(ctx: ReconcileContext, host: BareMetalHost, hold: Hold | string): Status {
  const conditions = conditionsOf(ctx, host, { Paused: pausedCondition(hold) });
  return { ...(host.status ?? statusOf(ctx, host, {})), conditions };
}
