import fc from "fast-check";
import { expect, test } from "vitest";
import { nextStep } from "../../src/controllers/infra-machine/next-step.ts";

const FRESH = {
  deleting: false,
  identity: "me",
  instances: [],
  inDoubt: false,
  idempotent: true,
  launchedHere: true,
  deleteSent: "no",
  longMissing: false,
};
const instance = (providerID, state = "running", identity = "me") => ({ providerID, state, identity });

const summary = (step) => [step.do, step.for, step.instance?.providerID, step.providerIDs].filter(Boolean).join(" ");

test.for([
  ["nothing has been tried", {}, "create"],
  ["a create is in doubt, and repeating it is safe", { inDoubt: true }, "create"],
  ["a create is in doubt, and repeating it is not", { inDoubt: true, idempotent: false }, "wait searchToSettle"],
  ["a lost create turns up", { inDoubt: true, instances: [instance("a")] }, "publish a"],
  ["a lost create turns up twice", { instances: [instance("a", "failed"), instance("b")] }, "delete a"],
  ["the twin is still ending", { instances: [instance("a", "terminating"), instance("b")] }, "wait instanceToEnd"],
  ["the twin has ended", { instances: [instance("a", "terminated"), instance("b")] }, "publish b"],
  [
    "a twin turns up after the ID was published",
    { providerID: "b", instances: [instance("a"), instance("b", "pending")] },
    "delete a",
  ],
  ["it is running", { providerID: "a", instances: [instance("a")] }, "report a"],
  [
    "it was adopted without a mark",
    { providerID: "a", instances: [{ providerID: "a", state: "running" }] },
    "report a",
  ],
  ["it has another's mark", { providerID: "a", instances: [instance("a", "running", "other")] }, "disown a"],
  ["it does not show", { providerID: "a" }, "wait instanceToShow"],
  ["it has not shown for long", { providerID: "a", longMissing: true }, "reportLost"],
  ["deleting, never launched", { deleting: true }, "release"],
  ["deleting, with a create in doubt", { deleting: true, inDoubt: true }, "wait searchToSettle"],
  ["deleting, running", { deleting: true, providerID: "a", instances: [instance("a")] }, "delete a"],
  [
    "deleting, ending",
    { deleting: true, providerID: "a", instances: [instance("a", "terminating")] },
    "wait instanceToEnd",
  ],
  ["deleting, ended", { deleting: true, providerID: "a", instances: [instance("a", "terminated")] }, "release"],
  [
    "deleting, another's",
    { deleting: true, providerID: "a", instances: [instance("a", "running", "other")] },
    "release",
  ],
  ["deleting, ours but not shown", { deleting: true, providerID: "a" }, "delete a"],
  [
    "deleting, adopted and not shown",
    { deleting: true, providerID: "a", launchedHere: false, inDoubt: true },
    "wait instanceToShow",
  ],
  [
    "deleted unseen, and too new to trust that",
    { deleting: true, providerID: "a", deleteSent: "unseen", inDoubt: true },
    "wait instanceToShow",
  ],
  ["deleted unseen, long after its launch", { deleting: true, providerID: "a", deleteSent: "unseen" }, "release"],
  ["seen, deleted and gone", { deleting: true, providerID: "a", deleteSent: "seen", inDoubt: true }, "release"],
])("%s", ([, knowledge, expected]) => {
  expect(summary(nextStep({ ...FRESH, ...knowledge }))).toBe(expected);
});

test("no knowledge leads to a second instance, a foreign deletion or a leak", () => {
  const id = fc.constantFrom("a", "b", "c");
  const state = fc.constantFrom("pending", "running", "stopped", "failed", "terminating", "terminated");
  const instances = fc.uniqueArray(
    fc.record({ providerID: id, state, identity: fc.constantFrom("me", "other", undefined) }),
    { selector: (one) => one.providerID },
  );
  const flags = Object.fromEntries(
    ["deleting", "inDoubt", "idempotent", "launchedHere", "longMissing"].map((name) => [name, fc.boolean()]),
  );
  const knowledge = fc.record({
    ...flags,
    instances,
    providerID: fc.option(id, { nil: undefined }),
    deleteSent: fc.constantFrom("no", "unseen", "seen"),
  });
  fc.assert(
    fc.property(knowledge, (known) => {
      const step = nextStep({ ...known, identity: "me" });
      const isOurs = (one) => one.identity === "me" || (!one.identity && one.providerID === known.providerID);
      const [ours, foreign] = [known.instances.filter(isOurs), known.instances.filter((one) => !isOurs(one))];
      expect({
        duplicates:
          step.do === "create" &&
          (known.providerID !== undefined || ours.length > 0 || (known.inDoubt && !known.idempotent)),
        leaks: step.do === "release" && (!known.deleting || ours.some(({ state }) => state !== "terminated")),
        deletesForeign: foreign.some(({ providerID }) => step.providerIDs?.includes(providerID)),
        deletesLive: !known.deleting && Boolean(step.providerIDs?.includes(known.providerID)),
      }).toEqual({ duplicates: false, leaks: false, deletesForeign: false, deletesLive: false });
    }),
    { seed: 1, numRuns: 5_000 },
  );
});
