import * as z from "zod";
import { timestamp } from "./object.ts";
import type { gates } from "./schema.ts";

const condition = z.object({
  type: z.string(),
  status: z.enum(["True", "False", "Unknown"]),
  reason: z.string().optional(),
  message: z.string().optional(),
  lastTransitionTime: z.string().optional(),
  observedGeneration: z.int().optional(),
  severity: z.string().optional(),
});

export const conditions = z
  .array(condition)
  // Without a bound, the API server reckons a CEL rule that reads them too costly.
  .meta({ maxItems: 256, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] });

export type Condition = z.infer<typeof condition>;

/** What a controller has found out, before it is given a type and a time. */
export interface ConditionUpdate {
  status: Condition["status"];
  reason: string;
  message: string;
}

/** Verdicts by condition type. Undefined takes a condition away. */
export type ConditionUpdates = Record<string, ConditionUpdate | undefined>;

export const yes = (reason: string, message = ""): ConditionUpdate => ({ status: "True", reason, message });
export const no = (reason: string, message = ""): ConditionUpdate => ({ status: "False", reason, message });
export const unknown = (reason: string, message = ""): ConditionUpdate => ({ status: "Unknown", reason, message });

/** Upstream's convention for a plain flag: `Paused` or `NotPaused`. */
export const flag = (name: string, raised: boolean, message = "") => (raised ? yes(name, message) : no(`Not${name}`));

/** The condition `SpecAccepted`, which is there only while it is false. */
export const acceptance = (refusal: string | undefined) => (refusal ? no("InvalidSpec", refusal) : undefined);

export interface HasConditions {
  status?: { conditions?: Condition[] };
}

export const conditionOf = (object: HasConditions | undefined, type: string) =>
  object?.status?.conditions?.find((candidate) => candidate.type === type);

export const isTrue = (object: HasConditions | undefined, type: string) => conditionOf(object, type)?.status === "True";

export const isFalse = (object: HasConditions | undefined, type: string) =>
  conditionOf(object, type)?.status === "False";

/** When the condition last changed, in milliseconds. */
export const changedAt = (found: Condition | undefined) =>
  found?.lastTransitionTime === undefined ? undefined : Date.parse(found.lastTransitionTime);

/** The v1beta1 contract allowed any text as a reason, and v1beta2's schemas refuse all but a word. */
export function updateFrom(found: Condition | undefined): ConditionUpdate | undefined {
  const [reason = "NoReasonReported"] = /^[A-Za-z]\w*/.exec(found?.reason ?? "") ?? [];
  return found && { status: found.status, reason, message: found.message ?? "" };
}

/** True where all parts are; otherwise it carries the message of the first that is false, or unknown. */
export function allOf(name: string, parts: readonly (ConditionUpdate | undefined)[]): ConditionUpdate {
  const failing = parts.find((part) => part?.status === "False");
  if (failing) return no(`Not${name}`, failing.message);
  const doubtful = parts.find((part) => part?.status === "Unknown");
  return doubtful ? unknown(`${name}Unknown`, doubtful.message) : yes(name);
}

/** Readiness and availability gates: conditions that others set, and that the user has made binding. */
export function gateConditions(object: HasConditions, declared: z.infer<typeof gates> = []): ConditionUpdate[] {
  return declared.map(({ conditionType, polarity }) => {
    const found = conditionOf(object, conditionType);
    if (!found || found.status === "Unknown") return unknown("Gate", `Waiting for the condition ${conditionType}`);
    const open = (found.status === "True") === (polarity !== "Negative");
    return open ? yes("Gate") : no("Gate", `${conditionType} is ${found.status}. ${found.message ?? ""}`.trim());
  });
}

const MAX_MESSAGE_LENGTH = 2_048;

export interface Stamp {
  now: number;
  generation?: number;
  /** The form of the v1beta1 contract: a severity, no generation and no empty message. */
  legacy?: boolean;
}

function stamped(type: string, condition: ConditionUpdate, previous: Condition | undefined, stamp: Stamp): Condition {
  const { status, reason } = condition;
  const message = condition.message.slice(0, MAX_MESSAGE_LENGTH);
  const since = previous?.status === status ? previous.lastTransitionTime : undefined;
  const common = { type, status, reason, lastTransitionTime: since ?? timestamp(stamp.now) };
  return stamp.legacy
    ? { ...common, message: message || undefined, severity: status === "False" ? "Info" : undefined }
    : { ...common, message, observedGeneration: stamp.generation };
}

/** Conditions of other types, which other controllers own, stay as they are and where they are. */
export function withConditions(existing: readonly Condition[] | undefined, updates: ConditionUpdates, stamp: Stamp) {
  const byType = new Map(existing?.map((found) => [found.type, found]));
  for (const [type, condition] of Object.entries(updates)) {
    if (condition) byType.set(type, stamped(type, condition, byType.get(type), stamp));
    else byType.delete(type);
  }
  return [...byType.values()];
}
