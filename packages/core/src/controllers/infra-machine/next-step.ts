import type { Instance } from "../../sdk/machine.ts";

/** Everything that decides what happens next to one machine's instance. */
export interface ObservedState {
  deleting: boolean;
  identity: string;
  providerID: string | undefined;
  /** The result of a successful search. A failed search throws before `nextStep` is called. */
  instances: readonly Instance[];
  /** A create may have taken effect without being visible to searches yet. */
  inDoubt: boolean;
  idempotent: boolean;
  /** The provider ID came from our own create, so it is provably ours even when the cloud does not show it. */
  launchedHere: boolean;
  /** How far the deletion of the instance with the provider ID has come. */
  deleteSent: "no" | "unseen" | "seen";
  /** The instance with the provider ID has been missing for the whole settling time. */
  longMissing: boolean;
}

export type Step =
  | { do: "create" }
  | { do: "publish" | "report" | "disown"; instance: Instance }
  | { do: "delete"; providerIDs: string[] }
  | { do: "wait"; for: "searchToSettle" | "instanceToShow" | "instanceToEnd" }
  | { do: "reportLost" }
  | { do: "release" };

const exists = ({ state }: Instance) => state !== "terminated";
const isAlive = (instance: Instance) => exists(instance) && instance.state !== "terminating";
const deleteAll = (instances: Instance[]): Step => ({ do: "delete", providerIDs: instances.map((i) => i.providerID) });

const BEST_FIRST: Instance["state"][] = ["running", "pending", "stopped", "failed", "terminating", "terminated"];

const bestFirst = (a: Instance, b: Instance) =>
  BEST_FIRST.indexOf(a.state) - BEST_FIRST.indexOf(b.state) || (a.providerID < b.providerID ? -1 : 1);

function beforePublishing({ deleting, identity, instances, inDoubt, idempotent }: ObservedState): Step {
  const [best, ...others] = instances.filter((instance) => instance.identity === identity).toSorted(bestFirst);
  if (others.some(isAlive)) return deleteAll(others.filter(isAlive));
  if (others.some(exists)) return { do: "wait", for: "instanceToEnd" };
  // Also while deleting: the Machine needs the ID to find a Node that may have joined.
  if (best) return { do: "publish", instance: best };
  if (inDoubt && (deleting || !idempotent)) return { do: "wait", for: "searchToSettle" };
  return { do: deleting ? "release" : "create" };
}

function whenMissing(known: ObservedState, providerID: string): Step {
  if (!known.deleting)
    return known.longMissing && !known.inDoubt ? { do: "reportLost" } : { do: "wait", for: "instanceToShow" };
  if (known.deleteSent === "seen") return { do: "release" };
  if (known.deleteSent === "no" && known.launchedHere) return { do: "delete", providerIDs: [providerID] };
  return known.inDoubt ? { do: "wait", for: "instanceToShow" } : { do: "release" };
}

export function nextStep(known: ObservedState): Step {
  const { deleting, identity, providerID, instances } = known;
  if (providerID === undefined) return beforePublishing(known);

  const own = instances.find((instance) => instance.providerID === providerID);
  const surplus = instances.filter((instance) => instance !== own && instance.identity === identity);
  if (surplus.some(isAlive)) return deleteAll(surplus.filter(isAlive));
  if (deleting && surplus.some(exists)) return { do: "wait", for: "instanceToEnd" };

  if (!own) return whenMissing(known, providerID);
  if ((own.identity ?? identity) !== identity) return deleting ? { do: "release" } : { do: "disown", instance: own };
  if (!deleting) return { do: "report", instance: own };
  if (isAlive(own)) return deleteAll([own]);
  return exists(own) ? { do: "wait", for: "instanceToEnd" } : { do: "release" };
}
