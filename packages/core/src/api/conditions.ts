import * as z from "zod";
import { timestamp } from "./meta.ts";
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
  // Without a bound, the API server rejects a CEL rule that reads the list as too costly.
  .meta({ maxItems: 256, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] });

/** The status that every reconciled kind begins with. */
export const baseStatus = z.object({ observedGeneration: z.int().optional(), conditions: conditions.optional() });

export type Condition = z.infer<typeof condition>;

/** A condition as a controller reports it, without its type and transition time. */
export interface ConditionUpdate {
  status: Condition["status"];
  reason: string;
  message: string;
}

/** Updates by condition type. Undefined removes the condition. */
export type ConditionUpdates = Record<string, ConditionUpdate | undefined>;

export const yes = (reason: string, message = ""): ConditionUpdate => ({ status: "True", reason, message });
export const no = (reason: string, message = ""): ConditionUpdate => ({ status: "False", reason, message });
export const unknown = (reason: string, message = ""): ConditionUpdate => ({ status: "Unknown", reason, message });

/** Upstream's convention for a plain flag: `Paused` or `NotPaused`. */
export const flag = (name: string, raised: boolean, message = "") => (raised ? yes(name, message) : no(`Not${name}`));

/** The condition `SpecAccepted`, which is present only while it is false. */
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

/** Keeps only the reason's first word: the v1beta1 contract allowed any text, and v1beta2's schemas do not. */
export function updateFrom(found: Condition | undefined): ConditionUpdate | undefined {
  const [reason = "NoReasonReported"] = /^[A-Za-z]\w*/.exec(found?.reason ?? "") ?? [];
  return found && { status: found.status, reason, message: found.message ?? "" };
}

/** True if all parts are. Otherwise it takes the message of the first false part, or else of the first unknown one. */
export function allOf(name: string, parts: readonly (ConditionUpdate | undefined)[]): ConditionUpdate {
  const failing = parts.find((part) => part?.status === "False");
  if (failing) return no(`Not${name}`, failing.message);
  const doubtful = parts.find((part) => part?.status === "Unknown");
  return doubtful ? unknown(`${name}Unknown`, doubtful.message) : yes(name);
}

/** Evaluates readiness or availability gates, which name conditions that other controllers set. */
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
  const lastTransitionTime = since ?? timestamp(stamp.now);
  return stamp.legacy
    ? {
        type,
        status,
        reason,
        lastTransitionTime,
        message: message || undefined,
        severity: status === "False" ? "Info" : undefined,
      }
    : { type, status, reason, lastTransitionTime, message, observedGeneration: stamp.generation };
}

/** Applies the updates. Conditions of other types keep their values and order, as other controllers own them. */
export function withConditions(existing: readonly Condition[] | undefined, updates: ConditionUpdates, stamp: Stamp) {
  const byType = new Map(existing?.map((found) => [found.type, found]));
  for (const [type, condition] of Object.entries(updates)) {
    if (condition) byType.set(type, stamped(type, condition, byType.get(type), stamp));
    else byType.delete(type);
  }
  return [...byType.values()];
}
