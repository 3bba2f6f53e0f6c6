import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { onBothStores } from "../support/both-stores.ts";
import { quickstartOf, WORKERS } from "../support/quickstart.ts";
import { newUser } from "../support/user.ts";

const refused = (code, words) => ({ code, stderr: expect.stringContaining(words) });

/** The pool gets a template of another name, with four CPUs. */
const larger = (text) =>
  text
    .replaceAll(/(SimulatedMachineTemplate\n(?:metadata:\n)? +name: )quickstart-workers/g, "$1large")
    .replace("cpus: 2", "cpus: 4");

onBothStores("plan and up", (open) => {
  test("show changed fields and what differs in a new template, hide a Secret, and hold to a saved plan", async () => {
    const user = await open();
    user.save("next.yaml", larger(user.text).replace("echo a real", "echo another"));
    const { code, stdout } = await user.attempt("plan -f next.yaml --out saved --detailed-exitcode");
    expect([code, statSync(join(user.home, "saved")).mode & 0o777]).toEqual([3, 0o600]);
    expect(stdout).toContain("SimulatedMachineTemplate large differs from quickstart-workers:\n      cpus: 2 -> 4");
    expect(stdout).toContain('data.value: "(hidden)" -> "(hidden)"');
    expect(stdout).toMatch(
      /quickstart-bootstrap is the bootstrap data of MachineDeployment quickstart-workers, Machine/,
    );
    expect(await user.say("plan -f next.yaml -o markdown")).toMatch(
      /^- Machines: 0 to create, 2 to replace[^]*^```diff\n[^]*^! +replace 2$[^]*^\+ SimulatedMachineTemplate/m,
    );
    expect(await user.attempt("up -f next.yaml --no-replace")).toMatchObject(refused(1, "Nothing was changed"));

    await user.say(`scale ${WORKERS} --replicas 3`);
    expect(await user.attempt("up --plan saved")).toMatchObject(refused(1, "new: MachineDeployment"));
    expect(await user.launches()).toBe(4);
    await user.say("plan -f next.yaml --out saved");
    user.save("next.yaml", "no longer read");
    await user.say("up --plan saved");
    expect(await user.say("get simulatedmachines -o jsonpath={..spec.cpus}")).toBe("4 4 4");
  });

  test("name what the input has dropped, and with --prune delete it once its successor is ready", async () => {
    const user = await open();
    const renamed = larger(user.text).replace(
      "MachineDeployment\nmetadata:\n  name: quickstart-workers",
      "MachineDeployment\nmetadata:\n  name: renamed",
    );
    const other = user.text.replaceAll("quickstart", "other");
    await user.say("up -f", user.save("other.yaml", other));
    user.save("next.yaml", renamed);
    expect(await user.say("plan -f next.yaml")).toContain(
      "an earlier up applied MachineDeployment quickstart-workers, SimulatedMachineTemplate quickstart-workers, which",
    );
    expect(await user.attempt("plan -f next.yaml --prune --detailed-exitcode")).toMatchObject({
      code: 3,
      stdout: expect.stringMatching(
        /Objects: 2 to create, 2 to delete.\n.*2 to create, 0 to replace, 0 to update in place, 2 to delete/,
      ),
    });
    const poolAlone = user.save("pool.yaml", renamed.slice(renamed.indexOf("# ...or made")));
    expect(await user.attempt("up --prune -f", poolAlone)).toMatchObject(
      refused(2, "--prune needs the Cluster in the input"),
    );

    const { stderr } = await user.attempt("up -f next.yaml --prune");
    expect(stderr).toMatch(/MachineDeployment\/renamed: 2\/2 ready[^]*MachineDeployment\/quickstart-workers: gone/);
    expect(await user.say("get md,simulatedmachinetemplates -o jsonpath={.items[*].metadata.name}")).toBe(
      "other-workers renamed large other-workers",
    );
    expect(await user.instances()).toHaveLength(6);
  });
});

test("saved plan 1 is applied, and a later version, another store or another file is refused", async () => {
  const user = newUser({ flags: ["--state", "state"] });
  const fixture = readFileSync(new URL("fixtures/saved-plan-1.json", import.meta.url), "utf8").replaceAll(
    "/HOME",
    user.home,
  );
  const up = (text) => user.run(["up", "--plan", user.save("saved", text)]);
  expect(await up(fixture.replace('"ironherdPlan": 1', '"ironherdPlan": 2'))).toMatchObject(
    refused(2, "a later release"),
  );
  expect(await up(fixture.replace("/state", "/other"))).toMatchObject(refused(2, "is a plan for"));
  expect(await up(fixture.slice(0, 200))).toMatchObject(refused(2, "is not a plan"));
  expect(await up(`\uFEFF${fixture.replaceAll("\n", "\r\n")}`)).toMatchObject({ code: 0 });
  expect(await quickstartOf(user).instances()).toHaveLength(4);
});
