// What the built-in driver does next with a host. Pure.
//
//   none -> stopping -> starting -> booted -> joined
//     ^------------------ releasing <-----------'

import type { BareMetalHost } from "../api/host.ts";
import { HostAnnotation } from "../api/names.ts";
import type { Power } from "../bmc/bmc.ts";
import { claimOn, hasImage, type Phase, phaseOf } from "./facts.ts";

export type Step =
  | { do: "rest" | "wait" | "boot" | "takeData" | "vacate" | "endReboot" }
  | { do: "power"; to: "on" | "off" | "shutdown" }
  | { do: "enter"; phase: Phase };

/** The phase that the spec alone calls for. An abandoned host is being deleted, and no machine is left to release it. */
export function phaseFor(host: BareMetalHost, abandoned: boolean): Phase | undefined {
  const phase = phaseOf(host);
  if (!hasImage(host) || abandoned) return phase && "releasing";
  if (phase || host.spec.externallyProvisioned) return phase;
  // A claim of ours sets the phase itself. Any other was booted by someone else, and must not be booted again.
  if (host.spec.consumerRef) return "joined";
  return host.spec.online === false ? undefined : "stopping";
}

function rebootOf({ metadata }: BareMetalHost) {
  const asked = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => key.split("/")[0] === HostAnnotation.reboot,
  );
  if (asked.length === 0) return undefined;
  return {
    hard: asked.some(([, value]) => /"mode"\s*:\s*"hard"/.test(value)),
    once: asked.some(([key]) => key === HostAnnotation.reboot),
  };
}

function keepPower(host: BareMetalHost, power: Power): Step | undefined {
  const reboot = rebootOf(host);
  const claim = claimOn(host);
  // A manifest that is applied again may say `online: false`, and must not turn a Node off.
  const online = claim && !claim.releasing ? true : host.spec.online;
  if ((reboot || online === false) && power !== "off" && !host.spec.disablePowerOff)
    return { do: "power", to: reboot?.hard ? "off" : "shutdown" };
  if (reboot) return reboot.once ? { do: "endReboot" } : undefined;
  if (power === "changing") return { do: "wait" };
  return online && power === "off" ? { do: "power", to: "on" } : undefined;
}

export function nextStep(host: BareMetalHost, power: Power): Step {
  const phase = phaseOf(host);
  switch (phase) {
    case "stopping":
      return power === "off" ? { do: "boot" } : { do: "power", to: "off" };
    case "starting":
      if (power === "on") return { do: "enter", phase: "booted" };
      return { do: power === "off" ? "boot" : "wait" };
    case "releasing":
      return power === "off" || host.spec.disablePowerOff ? { do: "vacate" } : { do: "power", to: "off" };
    default:
      return keepPower(host, power) ?? { do: phase === "booted" && claimOn(host)?.joined ? "takeData" : "rest" };
  }
}
