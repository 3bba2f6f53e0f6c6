import fc from "fast-check";
import { expect, test } from "vitest";
import { nextStep, unavailability } from "../src/control-plane/next-step.ts";
import { nextRepair } from "../src/control-plane/replicas.ts";

/** Each Machine by name, with what is special about it. `dead` is about its member; the first is the leader. */
function situation(machines, { spare = [], ...rest } = {}) {
  const entries = Object.entries(machines);
  const members = entries
    .filter(([, { member = true }]) => member)
    .map(([name, { dead }], index) => ({ id: name, name, leader: index === 0, problem: dead ? "is dead" : undefined }));
  const replicas = entries.map(([name, traits]) => ({ name, node: name, ...traits }));
  return {
    desired: 3,
    maxSurge: 1,
    initialized: true,
    failureDomains: [],
    replicas,
    etcd: { members: [...members, ...spare] },
    ...rest,
  };
}

const inWords = (step) =>
  [
    step.do,
    step.reason,
    step.failureDomain,
    step.replica?.name,
    step.member?.id,
    step.to?.id,
    step.release && `and release ${step.release.name}`,
  ]
    .filter(Boolean)
    .join(" ");

const [old, due, unhealthy] = [{ outdated: true }, { deletionPhase: "due" }, { unhealthy: true }];
const joining = { node: undefined, member: false, problem: "has not joined yet" };
const unseen = { problem: "cannot be seen" };
const ghost = { id: "ghost", name: "", problem: "does not answer" };
const NO_QUORUM = "etcd would have 1 healthy of 2 members, which is no quorum";

test.each([
  ["starts with one", {}, { initialized: false }, "create"],
  ["never starts a second cluster", {}, {}, /^wait Every Machine is gone/],
  ["waits for kubeadm init", { a: joining }, { initialized: false }, "wait Waiting for Machine a to start the cluster"],
  [
    "replaces a first Machine that failed",
    { a: { ...joining, ...unhealthy } },
    { initialized: false, etcd: "elsewhere" },
    "repair a",
  ],
  ["joins one at a time", { a: {}, b: joining }, {}, "wait Machine b has not joined yet"],
  ["does not grow a sick etcd", { a: {}, b: { dead: true } }, {}, "wait etcd member b is dead"],
  ["does not grow blind", { a: {} }, { etcd: { unknown: "timeout" } }, "wait etcd cannot be asked: timeout"],
  ["rests", { a: {}, b: {}, c: {} }, {}, "nothing"],
  ["surges first", { a: old, b: old, c: old }, {}, "create"],
  ["shrinks first without surge", { a: old, b: old, c: old }, { maxSurge: 0 }, "delete a"],
  [
    "deletes nothing that it could not replace",
    { a: old, b: old, c: old },
    { maxSurge: 0, obstacle: "no template" },
    "wait no template",
  ],
  [
    "keeps the old until the new is well",
    { a: old, b: old, c: old, d: joining },
    {},
    "wait Machine d has not joined yet",
  ],
  ["drops a broken attempt first", { a: old, b: old, c: old, d: { ...old, ...joining } }, {}, "delete d"],
  ["honours the user's choice", { a: {}, b: { deleteRequested: true }, c: {} }, { desired: 1 }, "delete b"],
  [
    "thins the fullest domain",
    { a: { failureDomain: "x" }, b: { failureDomain: "y" }, c: { failureDomain: "y" } },
    { desired: 1, failureDomains: ["x", "y"] },
    "delete b",
  ],
  [
    "fills the domain with no new Machine",
    { a: { failureDomain: "x" }, b: { ...old, failureDomain: "y" } },
    { failureDomains: ["x", "y"] },
    "create y",
  ],
  ["waits for the drain", { a: {}, b: { deletionPhase: "draining" }, c: {} }, {}, "wait Waiting for Machine b to go"],
  ["hands leadership to one that stays", { a: due, b: {}, c: old }, {}, "moveLeader b"],
  ["then removes the member and lets the Machine go", { a: {}, b: due, c: {} }, {}, "removeMember b and release b"],
  ["lets go of one whose member is gone", { a: {}, b: { ...due, member: false }, c: {} }, {}, "release b"],
  [
    "does so even if the others are seen through its API server, which has no etcd",
    { a: unseen, b: { ...due, member: false }, c: unseen },
    {},
    "release b",
  ],
  [
    "keeps a member while no other Machine is seen to be healthy",
    { a: unseen, b: due, c: unseen },
    {},
    "wait Machine b is kept, as no other Machine is healthy",
  ],
  [
    "removes the member of one that never got a Node",
    { a: {}, b: {}, c: { ...joining, ...due } },
    { spare: [ghost] },
    "removeMember ghost and release c",
  ],
  [
    "keeps a deleted Machine that quorum needs",
    { a: {}, b: due, c: { dead: true } },
    {},
    `wait Machine b is kept, as ${NO_QUORUM}`,
  ],
  ["replaces the last Machine before it goes", { a: due }, { desired: 1 }, "create"],
  ["repairs a dead member", { a: {}, b: { ...unhealthy, dead: true }, c: {} }, {}, "repair b"],
  ["repairs the one that it can spare", { a: {}, b: unhealthy, c: { ...unhealthy, dead: true } }, {}, "repair c"],
  [
    "refuses to lose quorum",
    { a: {}, b: unhealthy, c: { dead: true } },
    {},
    `wait Machine b is not replaced, as ${NO_QUORUM}`,
  ],
  [
    "repairs nothing during a join",
    { a: {}, b: unhealthy, c: joining },
    {},
    "wait Machine b is not replaced, as Machine c is still joining",
  ],
  [
    "never repairs the only one",
    { a: unhealthy },
    { desired: 1 },
    "wait Machine a is not replaced, as it is the only one",
  ],
  [
    "never repairs blind",
    { a: {}, b: unhealthy, c: {} },
    { etcd: { unknown: "timeout" } },
    /quorum cannot be confirmed/,
  ],
  ["needs no quorum with external etcd", { a: {}, b: unhealthy }, { desired: 2, etcd: "elsewhere" }, "repair b"],
  ["clears a member that was left behind", { a: {}, b: {} }, { spare: [ghost] }, "removeMember ghost"],
  ["but not one that may be joining", { a: {}, b: {}, c: joining }, { spare: [ghost] }, "nothing"],
  [
    "nor one that may be a Machine's by another name",
    { a: {}, b: {}, c: { member: false } },
    { spare: [ghost] },
    "nothing",
  ],
  [
    "nor one that has a Node",
    { a: {}, b: {} },
    { spare: [{ ...ghost, hasNode: true }] },
    /^wait etcd member ghost belongs to no Machine/,
  ],
])("%s", (_, machines, rest, expected) => {
  const words = inWords(nextStep(situation(machines, rest)));
  expect(words).toMatch(expected instanceof RegExp ? expected : new RegExp(`^${expected}$`));
});

test("a member that cannot be asked until its Node has registered does not count against availability", () => {
  expect(unavailability(situation({ a: {}, b: joining }, { spare: [ghost] }))).toBeUndefined();
  expect(unavailability(situation({ a: {}, b: { dead: true } }))).toMatch(/^Too few members/);
  expect(unavailability(situation({ a: {} }, { spare: [ghost] }))).toMatch(/^Too few members/);
});

test("no step, in any state, leaves etcd without a healthy majority or lets a member's server go", () => {
  const rarely = fc.nat(3).map((n) => n === 0);
  const traits = fc.record({
    outdated: fc.boolean(),
    unhealthy: rarely,
    dead: rarely,
    deleteRequested: rarely,
    member: rarely.map((absent) => !absent),
    deletionPhase: fc.constantFrom(undefined, undefined, undefined, undefined, "due", "draining"),
  });
  const seen = new Set();
  const property = fc.property(
    fc.array(traits, { minLength: 1, maxLength: 6 }),
    fc.constantFrom(1, 3, 5),
    fc.nat(1),
    (all, desired, maxSurge) => {
      const state = situation(Object.fromEntries(all.map((machine, index) => [`m${index}`, machine])), {
        desired,
        maxSurge,
      });
      const step = nextStep(state);
      seen.add(step.do);
      const lost = step.replica?.name ?? step.member?.name;
      const left = state.etcd.members.filter(({ name }) => name !== lost);
      const majority = left.filter(({ problem }) => !problem).length * 2 > left.length;
      return lost === undefined || (majority && (step.do !== "release" || left.length === state.etcd.members.length));
    },
  );
  fc.assert(property, { numRuns: 5_000 });
  expect(seen.size).toBe(8);
});

test("replacements that fail too are spaced out and counted, until one has lasted", () => {
  const at = (minute) => new Date(Date.UTC(2030, 0, 1, 0, minute)).toISOString().replace(".000", "");
  const spec = { remediation: { maxRetry: 1, retryPeriodSeconds: 600 } };
  const machine = { metadata: { name: "new", creationTimestamp: at(1) } };
  const after = (retryCount, minute) =>
    nextRepair(spec, { machine: "old", time: at(0), retryCount }, machine, Date.parse(at(minute)));
  expect(after(0, 5).held).toContain("retryPeriodSeconds");
  expect(after(0, 11)).toEqual({ record: { machine: "new", time: at(11), retryCount: 1 } });
  expect(after(1, 11).held).toContain("maxRetry");
  expect(after(1, 61)).toEqual({ record: { machine: "new", time: at(61), retryCount: 0 } });
});
