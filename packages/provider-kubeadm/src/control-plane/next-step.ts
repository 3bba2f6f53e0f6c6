// What a control plane does next. One step at a time, each decided from what can be seen now. Pure.

/** A control-plane Machine, as far as the decision needs it. */
export interface Replica {
  name: string;
  /** Absent until it has joined. */
  node?: string;
  failureDomain?: string;
  outdated?: boolean;
  /** Why it does not serve. Its etcd member is judged apart. */
  problem?: string;
  /** A health check asks for it to be replaced. */
  unhealthy?: boolean;
  /** Why it must not be remediated yet, although it is unhealthy. */
  repairHeld?: string;
  /** It has the delete-machine annotation. */
  deleteRequested?: boolean;
  /** Once it is deleted: still draining, waiting only for our pre-terminate hook, or released from the hook. */
  deletionPhase?: "draining" | "due" | "released";
}

export interface Member {
  id: string;
  /** That of its Node. Empty until it has started. */
  name: string;
  leader?: boolean;
  /** It has no vote yet. */
  learner?: boolean;
  problem?: string;
  /** The cluster has a Node of its name. */
  hasNode?: boolean;
}

/** "elsewhere": it does not run on these Machines. */
export type Etcd = { members: Member[] } | { unknown: string } | "elsewhere";

export interface ControlPlaneState {
  desired: number;
  maxSurge: number;
  initialized: boolean;
  /** Oldest first. */
  replicas: Replica[];
  etcd: Etcd;
  failureDomains: string[];
  /** Why no Machine may be created. None is deleted either, as it could not be replaced. */
  obstacle?: string;
}

export type Step =
  | { do: "create"; failureDomain: string | undefined }
  | { do: "delete" | "repair" | "release"; replica: Replica }
  | { do: "moveLeader"; from: Member; to: Member }
  /** `release` follows in the same reconcile, because an API server without its etcd member hangs its clients. */
  | { do: "removeMember"; member: Member; through: Member; release?: Replica }
  | { do: "wait"; reason: string }
  | { do: "nothing" };

const waitFor = (reason: string): Step => ({ do: "wait", reason });

const membersOf = ({ etcd }: ControlPlaneState) => (typeof etcd === "object" && "members" in etcd ? etcd.members : []);
const titleOf = (member: Member) => `etcd member ${member.name || member.id}`;
const isHealthy = (member: Member) => !member.problem && !member.learner;

const unclaimed = (state: ControlPlaneState) =>
  membersOf(state).filter(({ name }) => !state.replicas.some(({ node }) => node === name));

/** A Machine adds its member before its Node is known. As they join one at a time, the one spare member is its. */
function memberOf(state: ControlPlaneState, replica: Replica): Member | undefined {
  if (replica.node) return membersOf(state).find(({ name }) => name === replica.node);
  const spare = unclaimed(state);
  return spare.length === 1 && state.replicas.filter(({ node }) => !node).length === 1 ? spare[0] : undefined;
}

function healthProblemOf(state: ControlPlaneState, replica: Replica): string | undefined {
  const { name, problem } = replica;
  if (problem) return `Machine ${name} ${problem}`;
  if (state.etcd === "elsewhere") return undefined;
  if ("unknown" in state.etcd) return `etcd cannot be asked: ${state.etcd.unknown}`;
  const member = memberOf(state, replica);
  if (!member) return `Machine ${name} is no member of etcd`;
  return isHealthy(member) ? undefined : `${titleOf(member)} ${member.problem ?? "is still catching up"}`;
}

/** The preflight check for scaling: why the control plane is not healthy, ignoring the Machine to be deleted. */
function preflightFailure(state: ControlPlaneState, except?: Replica): string | undefined {
  const staying = state.replicas.filter((replica) => replica !== except);
  const unknownMember = unclaimed(state).find((member) => member !== (except && memberOf(state, except)));
  return (
    staying.map((replica) => healthProblemOf(state, replica)).find(Boolean) ??
    (unknownMember && `${titleOf(unknownMember)} belongs to no Machine; if its server is gone, delete its Node`)
  );
}

function quorumRisk(members: readonly Member[]): string | undefined {
  const voters = members.filter(({ learner }) => !learner);
  const healthy = voters.filter(isHealthy).length;
  return healthy > voters.length / 2
    ? undefined
    : `etcd would have ${healthy} healthy of ${voters.length} members, which is no quorum`;
}

/** A Machine that has left etcd cannot serve, and may be the reason why the others look unhealthy. */
const hasLeftEtcd = (state: ControlPlaneState, replica: Replica) =>
  membersOf(state).length > 0 && unclaimed(state).length === 0 && !memberOf(state, replica);

/** Why the cluster cannot do without this Machine. */
function riskOfLosing(state: ControlPlaneState, replica: Replica): string | undefined {
  const { etcd, initialized, replicas } = state;
  if (!initialized) return undefined;
  const others = replicas.filter((other) => other !== replica && other.deletionPhase !== "released");
  if (others.length === 0) return "it is the only one";
  if (others.every(({ problem }) => problem) && !hasLeftEtcd(state, replica)) return "no other Machine is healthy";
  if (etcd === "elsewhere") return undefined;
  if ("unknown" in etcd) return `etcd's quorum cannot be confirmed: ${etcd.unknown}`;
  return quorumRisk(etcd.members.filter((member) => member !== memberOf(state, replica)));
}

/** Picks the failure domain with the fewest up-to-date Machines, and then the fewest Machines overall. */
function create({ failureDomains, replicas }: ControlPlaneState): Step {
  const count = (domain: string, counts: (replica: Replica) => boolean) =>
    replicas.filter((replica) => replica.failureDomain === domain && counts(replica)).length;
  const lasting = (domain: string) => count(domain, ({ outdated, deletionPhase }) => !outdated && !deletionPhase);
  const all = (domain: string) => count(domain, () => true);
  const [failureDomain] = failureDomains.toSorted((a, b) => lasting(a) - lasting(b) || all(a) - all(b));
  return { do: "create", failureDomain };
}

function scaleUp(state: ControlPlaneState): Step {
  const reason = state.obstacle ?? preflightFailure(state);
  return reason ? waitFor(reason) : create(state);
}

function scaleDown(state: ControlPlaneState): Step {
  const { replicas, failureDomains } = state;
  const crowding = ({ failureDomain }: Replica) =>
    failureDomains.length > 0 && !failureDomains.includes(failureDomain ?? "")
      ? replicas.length + 1
      : replicas.filter((other) => other.failureDomain === failureDomain).length;
  const ranks = [
    (replica: Replica) => Number(!!replica.deleteRequested),
    (replica: Replica) => Number(!!replica.outdated),
    (replica: Replica) => Number(!!healthProblemOf(state, replica)),
    crowding,
  ];
  const replica = replicas.toSorted((a, b) => ranks.map((rank) => rank(b) - rank(a)).find(Boolean) ?? 0)[0]!;
  const reason = state.obstacle ?? preflightFailure(state, replica) ?? riskOfLosing(state, replica);
  return reason ? waitFor(reason) : { do: "delete", replica };
}

function repair(state: ControlPlaneState, unhealthy: Replica[]): Step {
  // One that is joining may add its member at any moment, which would change the count.
  const joining = state.replicas.find((replica) => !replica.node && !replica.unhealthy);
  const blocker = state.obstacle ?? (joining && `Machine ${joining.name} is still joining`);
  const blockerOf = (replica: Replica) => blocker ?? replica.repairHeld ?? riskOfLosing(state, replica);
  const replica = unhealthy.find((candidate) => !blockerOf(candidate));
  if (replica) return { do: "repair", replica };
  return waitFor(`Machine ${unhealthy[0]!.name} is not replaced, as ${blockerOf(unhealthy[0]!)}`);
}

/**
 * Moves leadership first, preferably to an up-to-date Machine, so that a rollout needs one election and not one for
 * each Machine.
 */
function removeFromEtcd(state: ControlPlaneState, member: Member, release?: Replica): Step {
  const isLasting = ({ name }: Member) =>
    state.replicas.some(({ node, outdated, deletionPhase }) => node === name && !outdated && !deletionPhase);
  const others = membersOf(state).filter((other) => other !== member && isHealthy(other));
  const successor = others.findLast(isLasting) ?? others[0];
  if (!successor) return waitFor(`${titleOf(member)} has no healthy peer`);
  if (member.leader) return { do: "moveLeader", from: member, to: successor };
  return { do: "removeMember", member, through: others.find(({ leader }) => leader) ?? successor, release };
}

/** Removes a deleted Machine from etcd and releases its hook, provided that the others keep quorum. */
function finishDeletion(state: ControlPlaneState, deleting: Replica[]): Step {
  const first = deleting.find(({ deletionPhase }) => deletionPhase === "released");
  const due = deleting.filter(({ deletionPhase }) => deletionPhase === "due");
  if (first || due.length === 0) return waitFor(`Waiting for Machine ${(first ?? deleting[0]!).name} to go`);

  const replica = due.find((candidate) => !riskOfLosing(state, candidate));
  if (replica) {
    const member = memberOf(state, replica);
    return member ? removeFromEtcd(state, member, replica) : { do: "release", replica };
  }
  // Someone has deleted them all. The last keeps the cluster alive until a new one has joined it.
  if (state.replicas.length === 1 && !preflightFailure(state)) return scaleUp(state);
  return waitFor(`Machine ${due[0]!.name} is kept, as ${riskOfLosing(state, due[0]!)}`);
}

/**
 * Finds an etcd member whose Machine and Node are gone. None while a Machine lacks a member, since it may be that
 * one's.
 */
function leftover(state: ControlPlaneState): Member | undefined {
  if (state.replicas.some((replica) => !replica.node || !memberOf(state, replica))) return undefined;
  return unclaimed(state).find(
    (member) => !member.hasNode && !quorumRisk(membersOf(state).filter((other) => other !== member)),
  );
}

const LOST =
  "Every Machine is gone, and a new one would start an empty cluster: restore a backup, or delete the Cluster";

export function nextStep(state: ControlPlaneState): Step {
  const { replicas, desired, maxSurge, initialized } = state;
  if (replicas.length === 0) return initialized ? waitFor(LOST) : scaleUp(state);
  const orphan = leftover(state);
  if (orphan) return removeFromEtcd(state, orphan);

  const deleting = replicas.filter(({ deletionPhase }) => deletionPhase);
  if (deleting.length > 0) return finishDeletion(state, deleting);
  const unhealthy = replicas.filter((replica) => replica.unhealthy);
  if (unhealthy.length > 0) return repair(state, unhealthy);
  if (!initialized) return waitFor(`Waiting for Machine ${replicas[0]!.name} to start the cluster`);

  const current = replicas.filter(({ outdated }) => !outdated).length;
  if (current === desired && replicas.length === desired) return { do: "nothing" };
  const room = desired + (current < replicas.length ? maxSurge : 0);
  return current < desired && replicas.length < room ? scaleUp(state) : scaleDown(state);
}

/** Why the control plane cannot serve, if it cannot. */
export function unavailability(state: ControlPlaneState): string | undefined {
  const { etcd, initialized, replicas, obstacle } = state;
  if (!initialized) return obstacle ?? "Waiting for kubeadm init to finish on the first Machine";
  if (replicas.every(({ problem }) => problem)) return preflightFailure(state) ?? LOST;
  if (etcd === "elsewhere") return undefined;
  if ("unknown" in etcd) return `etcd cannot be asked: ${etcd.unknown}`;
  // A member is reached through its Node, so nothing is known yet of one that is joining.
  const joining = replicas.filter(({ node }) => !node).map((replica) => memberOf(state, replica));
  const known = etcd.members.filter((member) => !joining.includes(member));
  return quorumRisk(known) && "Too few members of etcd are healthy for a quorum";
}
