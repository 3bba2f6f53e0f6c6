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
  sick?: boolean;
  /** Why it must not be repaired yet, though it is sick. */
  repairHeld?: string;
  /** The user would rather lose this one. */
  marked?: boolean;
  /** Once it is deleted: still draining, waiting for us alone, or let go. */
  departure?: "draining" | "due" | "released";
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

export interface Situation {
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
  /** Without its member, a Machine's API server hangs its clients. So `release` follows without another look. */
  | { do: "removeMember"; member: Member; through: Member; release?: Replica }
  | { do: "wait"; reason: string }
  | { do: "nothing" };

const waitFor = (reason: string): Step => ({ do: "wait", reason });

const membersOf = ({ etcd }: Situation) => (typeof etcd === "object" && "members" in etcd ? etcd.members : []);
const titleOf = (member: Member) => `etcd member ${member.name || member.id}`;
const isSound = (member: Member) => !member.problem && !member.learner;

const unclaimed = (situation: Situation) =>
  membersOf(situation).filter(({ name }) => !situation.replicas.some(({ node }) => node === name));

/** A Machine adds its member before its Node is known. As they join one at a time, the one spare member is its. */
function memberOf(situation: Situation, replica: Replica): Member | undefined {
  if (replica.node) return membersOf(situation).find(({ name }) => name === replica.node);
  const spare = unclaimed(situation);
  return spare.length === 1 && situation.replicas.filter(({ node }) => !node).length === 1 ? spare[0] : undefined;
}

function complaintAbout(situation: Situation, replica: Replica): string | undefined {
  const { name, problem } = replica;
  if (problem) return `Machine ${name} ${problem}`;
  if (situation.etcd === "elsewhere") return undefined;
  if ("unknown" in situation.etcd) return `etcd cannot be asked: ${situation.etcd.unknown}`;
  const member = memberOf(situation, replica);
  if (!member) return `Machine ${name} is no member of etcd`;
  return isSound(member) ? undefined : `${titleOf(member)} ${member.problem ?? "is still catching up"}`;
}

/** Why the control plane is not in a state to be changed, leaving aside a Machine that is to go. */
function complaint(situation: Situation, except?: Replica): string | undefined {
  const staying = situation.replicas.filter((replica) => replica !== except);
  const stranger = unclaimed(situation).find((member) => member !== (except && memberOf(situation, except)));
  return (
    staying.map((replica) => complaintAbout(situation, replica)).find(Boolean) ??
    (stranger && `${titleOf(stranger)} belongs to no Machine; if its server is gone, delete its Node`)
  );
}

function quorumRisk(members: readonly Member[]): string | undefined {
  const voters = members.filter(({ learner }) => !learner);
  const sound = voters.filter(isSound).length;
  return sound > voters.length / 2
    ? undefined
    : `etcd would have ${sound} healthy of ${voters.length} members, which is no quorum`;
}

/** Its API server can serve nobody, and may be the very reason why the others look unwell. */
const hasLeftEtcd = (situation: Situation, replica: Replica) =>
  membersOf(situation).length > 0 && unclaimed(situation).length === 0 && !memberOf(situation, replica);

/** Why the cluster cannot do without this Machine. */
function riskOfLosing(situation: Situation, replica: Replica): string | undefined {
  const { etcd, initialized, replicas } = situation;
  if (!initialized) return undefined;
  const others = replicas.filter((other) => other !== replica && other.departure !== "released");
  if (others.length === 0) return "it is the only one";
  if (others.every(({ problem }) => problem) && !hasLeftEtcd(situation, replica)) return "no other Machine is healthy";
  if (etcd === "elsewhere") return undefined;
  if ("unknown" in etcd) return `etcd's quorum cannot be confirmed: ${etcd.unknown}`;
  return quorumRisk(etcd.members.filter((member) => member !== memberOf(situation, replica)));
}

/** Where there are fewest that will stay, and among those, fewest of all. */
function create({ failureDomains, replicas }: Situation): Step {
  const count = (domain: string, counts: (replica: Replica) => boolean) =>
    replicas.filter((replica) => replica.failureDomain === domain && counts(replica)).length;
  const lasting = (domain: string) => count(domain, ({ outdated, departure }) => !outdated && !departure);
  const all = (domain: string) => count(domain, () => true);
  const [failureDomain] = failureDomains.toSorted((a, b) => lasting(a) - lasting(b) || all(a) - all(b));
  return { do: "create", failureDomain };
}

function grow(situation: Situation): Step {
  const reason = situation.obstacle ?? complaint(situation);
  return reason ? waitFor(reason) : create(situation);
}

function shrink(situation: Situation): Step {
  const { replicas, failureDomains } = situation;
  const crowding = ({ failureDomain }: Replica) =>
    failureDomains.length > 0 && !failureDomains.includes(failureDomain ?? "")
      ? replicas.length + 1
      : replicas.filter((other) => other.failureDomain === failureDomain).length;
  const ranks = [
    (replica: Replica) => Number(!!replica.marked),
    (replica: Replica) => Number(!!replica.outdated),
    (replica: Replica) => Number(!!complaintAbout(situation, replica)),
    crowding,
  ];
  const replica = replicas.toSorted((a, b) => ranks.map((rank) => rank(b) - rank(a)).find(Boolean) ?? 0)[0]!;
  const reason = situation.obstacle ?? complaint(situation, replica) ?? riskOfLosing(situation, replica);
  return reason ? waitFor(reason) : { do: "delete", replica };
}

function repair(situation: Situation, sick: Replica[]): Step {
  // One that is joining may add its member at any moment, which would change the count.
  const newcomer = situation.replicas.find((replica) => !replica.node && !replica.sick);
  const hindrance = situation.obstacle ?? (newcomer && `Machine ${newcomer.name} is still joining`);
  const objection = (replica: Replica) => hindrance ?? replica.repairHeld ?? riskOfLosing(situation, replica);
  const replica = sick.find((candidate) => !objection(candidate));
  if (replica) return { do: "repair", replica };
  return waitFor(`Machine ${sick[0]!.name} is not replaced, as ${objection(sick[0]!)}`);
}

/** The heir is one that will stay, so that a rollout costs one election and not one for each Machine. */
function expel(situation: Situation, member: Member, release?: Replica): Step {
  const isLasting = ({ name }: Member) =>
    situation.replicas.some(({ node, outdated, departure }) => node === name && !outdated && !departure);
  const others = membersOf(situation).filter((other) => other !== member && isSound(other));
  const heir = others.findLast(isLasting) ?? others[0];
  if (!heir) return waitFor(`${titleOf(member)} has no healthy peer`);
  if (member.leader) return { do: "moveLeader", from: member, to: heir };
  return { do: "removeMember", member, through: others.find(({ leader }) => leader) ?? heir, release };
}

/** Its server is terminated only once it has left etcd, and only if the rest can do without it. */
function seeOff(situation: Situation, leaving: Replica[]): Step {
  const first = leaving.find(({ departure }) => departure === "released");
  const due = leaving.filter(({ departure }) => departure === "due");
  if (first || due.length === 0) return waitFor(`Waiting for Machine ${(first ?? leaving[0]!).name} to go`);

  const replica = due.find((candidate) => !riskOfLosing(situation, candidate));
  if (replica) {
    const member = memberOf(situation, replica);
    return member ? expel(situation, member, replica) : { do: "release", replica };
  }
  // Someone has deleted them all. The last keeps the cluster alive until a new one has joined it.
  if (situation.replicas.length === 1 && !complaint(situation)) return grow(situation);
  return waitFor(`Machine ${due[0]!.name} is kept, as ${riskOfLosing(situation, due[0]!)}`);
}

/** One whose Machine and Node are both gone. While any Machine lacks a member, a spare one may be its. */
function leftover(situation: Situation): Member | undefined {
  if (situation.replicas.some((replica) => !replica.node || !memberOf(situation, replica))) return undefined;
  return unclaimed(situation).find(
    (member) => !member.hasNode && !quorumRisk(membersOf(situation).filter((other) => other !== member)),
  );
}

const LOST =
  "Every Machine is gone, and a new one would start an empty cluster: restore a backup, or delete the Cluster";

export function nextStep(situation: Situation): Step {
  const { replicas, desired, maxSurge, initialized } = situation;
  if (replicas.length === 0) return initialized ? waitFor(LOST) : grow(situation);
  const orphan = leftover(situation);
  if (orphan) return expel(situation, orphan);

  const leaving = replicas.filter(({ departure }) => departure);
  if (leaving.length > 0) return seeOff(situation, leaving);
  const sick = replicas.filter((replica) => replica.sick);
  if (sick.length > 0) return repair(situation, sick);
  if (!initialized) return waitFor(`Waiting for Machine ${replicas[0]!.name} to start the cluster`);

  const current = replicas.filter(({ outdated }) => !outdated).length;
  if (current === desired && replicas.length === desired) return { do: "nothing" };
  const room = desired + (current < replicas.length ? maxSurge : 0);
  return current < desired && replicas.length < room ? grow(situation) : shrink(situation);
}

/** Why the control plane cannot serve, if it cannot. */
export function unavailability(situation: Situation): string | undefined {
  const { etcd, initialized, replicas, obstacle } = situation;
  if (!initialized) return obstacle ?? "Waiting for kubeadm init to finish on the first Machine";
  if (replicas.every(({ problem }) => problem)) return complaint(situation) ?? LOST;
  if (etcd === "elsewhere") return undefined;
  if ("unknown" in etcd) return `etcd cannot be asked: ${etcd.unknown}`;
  // A member is reached through its Node, so nothing is known yet of one that is joining.
  const joining = replicas.filter(({ node }) => !node).map((replica) => memberOf(situation, replica));
  const known = etcd.members.filter((member) => !joining.includes(member));
  return quorumRisk(known) && "Too few members of etcd are healthy for a quorum";
}
