import { acceptance, conditionOf, flag, type Verdict, withVerdicts } from "../api/conditions.ts";
import type { ContractObject } from "../api/contract.ts";
import { applyMergePatch, type Fields } from "../api/json.ts";
import type { Kind } from "../api/kind.ts";
import type { ResourceType } from "../api/object.ts";
import { refusalOf } from "../api/validate.ts";
import type { Pass } from "../runtime/controller.ts";

export type InfraKind = Omit<Kind, keyof ResourceType> & ResourceType<ContractObject>;

/** The engine reads a provider's objects through the field contract alone. */
export const asInfraKind = (kind: Kind) => kind as unknown as InfraKind;

export interface InfraReport {
  /** Left as it is when absent. */
  ready?: Verdict;
  pause?: string;
  fields?: Fields;
  /** A person should hear of it. */
  alarming?: boolean;
}

/** Writes status in the form of the kind's contract version. */
export async function reportInfra(pass: Pass, kind: InfraKind, object: ContractObject, report: InfraReport) {
  const { ready, pause, fields = {} } = report;
  const legacy = kind.contract === "v1beta1";
  const stamp = { now: pass.clock.now(), generation: object.metadata.generation, legacy };
  const verdicts = {
    ...(ready && { Ready: ready }),
    Paused: flag("Paused", pause !== undefined, pause),
    SpecAccepted: acceptance(refusalOf(kind as Kind, object)),
  };

  const status = { ...(applyMergePatch(object.status, fields) as ContractObject["status"]) };
  status.conditions = withVerdicts(status.conditions, verdicts, stamp);
  if (legacy) status.ready = ready && ready.status !== "Unknown" ? ready.status === "True" : (status.ready ?? false);
  else if (ready?.status === "True") status.initialization = { provisioned: true };

  const written = await pass.objects.setStatus(kind, object, status);
  if (report.alarming && ready && conditionOf(object, "Ready")?.reason !== ready.reason) {
    await pass.event({ type: "Warning", reason: ready.reason, message: ready.message });
  }
  return written;
}
