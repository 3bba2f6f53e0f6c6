import { isTrue, type Manifest, type MoveContract, type Reference } from "@ironherd/core/provider";
import * as z from "zod";
import { Metal3DataTemplate } from "./api/data-template.ts";
import { BareMetalHost } from "./api/host.ts";
import { Metal3Machine, Metal3MachineTemplate } from "./api/machine.ts";
import { DRIVER_FINALIZER } from "./api/names.ts";
import { awaitsData, claimOn, hasFinalizer, isDriven, phaseOf } from "./hosts/facts.ts";

const SECRET = { group: "", kind: "Secret" };
const mapping = z.record(z.string(), z.unknown());

function named(object: Manifest, target: Pick<Reference, "group" | "kind">, ...path: string[]): Reference[] {
  const name = path.reduce<unknown>((value, step) => mapping.safeParse(value).data?.[step], object);
  return typeof name === "string" && name ? [{ group: target.group, kind: target.kind, name, path }] : [];
}

function references(object: Manifest): Reference[] {
  if (object.kind === BareMetalHost.kind) {
    // Of stored hosts, only one that we would still have to turn off keeps its Secret from being deleted.
    const needed = !("uid" in object.metadata) || hasFinalizer(object as unknown as BareMetalHost, DRIVER_FINALIZER);
    return needed ? named(object, SECRET, "spec", "bmc", "credentialsName") : [];
  }
  const spec = { [Metal3Machine.kind]: ["spec"], [Metal3MachineTemplate.kind]: ["spec", "template", "spec"] }[
    object.kind
  ];
  return spec ? named(object, Metal3DataTemplate, ...spec, "dataTemplate", "name") : [];
}

/**
 * Why a move must wait for the host. It does not wait for a paused or failing one, whose phase the target resumes from.
 */
function unsettled(object: Manifest): string | undefined {
  const host = object as unknown as BareMetalHost;
  if (object.kind !== BareMetalHost.kind || !isDriven(host) || host.status?.errorType || isTrue(host, "Paused"))
    return undefined;
  const phase = phaseOf(host);
  if (phase === "stopping" || phase === "starting") return "it is being booted";
  const reading = claimOn(host) && awaitsData(host) && isTrue(host, "DataServed");
  return reading ? "this manager serves its data until its Node joins" : undefined;
}

export const move: MoveContract = { references, unsettled, holders: [BareMetalHost] };
