import { readFileSync } from "node:fs";
import { join } from "node:path";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { onBothStores } from "../support/both-stores.ts";
import { WORKERS } from "../support/quickstart.ts";
import { newUser } from "../support/user.ts";

const refused = (code, words) => ({ code, stderr: expect.stringContaining(words) });
const field = (user, target, path) => user.say(`get ${target} -o jsonpath={${path}}`);

onBothStores("an operator's commands", (open) => {
  test("up prints a line for each object that becomes ready, and get and describe show them", async () => {
    const user = await open();
    expect(user.brought.stderr.match(/^\w+\/[\w-]+: .*/gm).filter((line) => !line.includes("("))).toHaveLength(6);
    expect(await user.say("get md,cluster -o name")).toBe(
      "machinedeployment.cluster.x-k8s.io/quickstart-workers\ncluster.cluster.x-k8s.io/quickstart\n",
    );
    expect(await user.say("get machines -l cluster.x-k8s.io/control-plane -o jsonpath={.items[*].metadata.name}")).toBe(
      "quickstart-control-plane",
    );
    const all = await user.attempt("get all");
    expect(all.stdout).toMatch(/^machineset\.cluster\.x-k8s\.io\/[^]*^simulatedmachinetemplate\./m);
    expect(all.stderr).toMatch(/No manager is running.* last changed \d+s ago/);
    expect(await user.say("get events")).toMatch(/CreatedMachineSet +MachineDeployment +quickstart-workers /);
    expect(await user.say(`describe ${WORKERS}`)).toMatch(
      /Conditions[^]*Available +True[^]*Machines\n.*\n(.*Running\n){2}[^]*Created MachineSet/,
    );
    expect(await user.say("describe machine quickstart-control-plane")).toMatch(
      /Provider ID: +simulated:[^]*State: +InstanceRunning[^]*Node\n +Name: +quickstart-control-plane-/,
    );
    expect(await user.say("version")).toMatch(/^Client Version: \d/);
    expect(await user.say("explain md.spec.replicas")).toContain("FIELD: replicas <integer>");
    expect(await user.attempt("explain md.spec.replica")).toMatchObject(refused(2, "replicas"));
    expect(await user.attempt("get machines -l a=b=c")).toMatchObject(refused(2, "is not a label selector"));
    expect(await user.attempt("apply -f a.yaml")).toMatchObject(refused(2, "ironherd up"));
    expect(await user.attempt("diff -f a.yaml")).toMatchObject(refused(2, "ironherd plan"));
  });

  test("label, annotate, patch and edit change an object, and refuse what up would refuse", async () => {
    const user = await open();
    await user.say(`label ${WORKERS} team=web tier=1`);
    expect(await user.attempt(`label ${WORKERS} team=db`)).toMatchObject(refused(2, "already has team=web"));
    expect(await user.attempt(`label ${WORKERS} size=a/b`)).toMatchObject(refused(2, "metadata.labels"));
    await user.say("label md -l team=web team=db tier- --overwrite");
    await user.say(`annotate ${WORKERS} note=a=b-`);
    expect(
      await user.say(
        `get ${WORKERS} -o`,
        "jsonpath={.metadata.labels.team} {.metadata.labels.tier}{.metadata.annotations.note}",
      ),
    ).toBe("db a=b-");

    const patch = (text, ...more) => user.attempt(`patch ${WORKERS} -p`, text, ...more);
    expect(await patch("spec: {replicas: 0}", "--dry-run")).toMatchObject(refused(0, "2 to delete"));
    expect(await patch("spec: {replica: 1}")).toMatchObject(refused(2, "did you mean replicas"));
    expect(await patch("spec: {clusterName: other}")).toMatchObject(refused(2, "cannot be changed"));
    expect(await patch("spec: {template: {spec: {infrastructureRef: {name: absent}}}}")).toMatchObject(
      refused(2, "which does not exist"),
    );
    expect(await patch('[{"op": "test", "path": "/spec/replicas", "value": 9}]', "--type=json")).toMatchObject(
      refused(2, "does not apply"),
    );
    expect(await patch('[{"op": "replace", "path": "/spec/replicas", "value": 4}]', "--type=json")).toMatchObject(
      refused(0, "No manager is running"),
    );

    const edit = (script) => user.run(["edit", WORKERS], { env: { EDITOR: `sed -i '${script}'` } });
    const { code, stderr } = await edit("s/^  replicas: 4/  replicas: many/");
    expect([code, readFileSync(/kept in (.*)/.exec(stderr)[1], "utf8")]).toEqual([2, expect.stringContaining("many")]);
    expect(await edit("s/nothing//")).toMatchObject(refused(0, "no changes made"));
    expect((await edit("s/^  replicas: 4/  replicas: 3/; s/$/\\r/")).stdout).toContain("edited");
    expect(await field(user, WORKERS, ".spec.replicas")).toBe("3");
  });

  test("pause stops the work and says who asked, and so does a paused rollout", async () => {
    const user = await open();
    await user.run(["pause", "cluster", "quickstart"], { env: { USER: "ada" } });
    await user.say(`scale ${WORKERS} --replicas 3`);
    for (const line of ["get machines", "describe cluster quickstart"])
      expect((await user.attempt(line)).stderr.match(/is paused.*Paused by ada@/g)).toHaveLength(1);
    expect(await user.instances()).toHaveLength(3);
    await user.say("resume cluster/quickstart");
    await user.say(`rollout status ${WORKERS}`);
    expect(await user.instances()).toHaveLength(4);

    await user.run(["rollout", "pause", WORKERS], { env: { USER: "bob" } });
    const manager = user.start(["run"]);
    await expect.poll(() => manager.output.stderr).toContain("leading");
    expect((await user.attempt("get md")).stderr).toMatch(
      /^note: The rollout of MachineDeployment quickstart-workers is paused.*Paused by bob@[^\n]*\n$/,
    );
    await manager.kill("SIGTERM");
  });

  test("rollout history keeps a template whose set is gone, and undo returns to it", async () => {
    const user = await open({ workers: 1 });
    expect(await user.attempt(`rollout undo ${WORKERS}`)).toMatchObject(refused(2, "no earlier revision"));
    await user.say(
      "up -f",
      user.save("next.yaml", user.text.replace("      version: v1.34.0", "      version: v1.33.0")),
    );
    expect(await user.say(`rollout history ${WORKERS}`)).toMatch(/^1 +0 +v1\.34\.0 .*\n2 \(current\) +1 +v1\.33\.0 /m);
    expect(await user.attempt(`rollout undo ${WORKERS} --to-revision 7`)).toMatchObject(refused(2, "it has: 1, 2"));
    expect(await user.attempt(`rollout undo ${WORKERS}`)).toMatchObject(refused(0, "1 to replace"));
    await user.say(`rollout status ${WORKERS}`);
    expect(await field(user, "machines", ".items[*].spec.version")).toBe("v1.34.0 v1.34.0");
    expect(await user.say(`rollout history ${WORKERS}`)).toMatch(/^2 +0 +v1\.33\.0 .*\n3 \(current\) +1 +v1\.34\.0 /m);
  });

  test("delete previews, warns of a template in use that doctor then misses, and takes a file", async () => {
    const user = await open();
    expect(await user.say(`delete ${WORKERS} --dry-run`)).toMatch(
      /would be deleted\nThese 2 would lose their instances:\n {2}quickstart-workers-/,
    );
    expect(await user.attempt("delete simulatedmachinetemplate quickstart-workers --yes")).toMatchObject(
      refused(0, `is in use by MachineDeployment ${user.namespace}/quickstart-workers.`),
    );
    expect(await user.attempt("doctor")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("names SimulatedMachineTemplate quickstart-workers, which does not exist"),
    });
    const misspelt = user.save("misspelt.yaml", user.text.replace("kind: Cluster", "kind: CLUSTER"));
    expect(await user.attempt("delete --yes -f", misspelt)).toMatchObject(refused(2, "did you mean Cluster?"));
    expect(await user.attempt("delete -f quickstart.yaml")).toMatchObject(refused(2, "pass --yes"));
    expect(await user.instances()).toHaveLength(3);
    await user.say("delete -f quickstart.yaml --yes");
    expect([await user.instances(), await user.say("get all,secrets -o name")]).toEqual([[], ""]);
    expect(await user.attempt("delete -f quickstart.yaml --yes")).toMatchObject(
      refused(0, "Cluster/quickstart does not exist"),
    );
  });
});

test("pausing a hosted cluster also pauses the Cluster that has its Machines", async () => {
  const user = newUser({ flags: ["--state", "state"] });
  await user.ironherd("up", "-f", join(repositoryFolder, "examples/hosted.yaml"));
  const paused = async () => (await user.list("clusters", "-A")).map(({ spec }) => spec.paused);
  await user.ironherd("pause", "cluster", "team");
  expect(await paused()).toEqual([true]);
  await user.ironherd("resume", "cluster", "team");
  expect(await paused()).toEqual([undefined]);
});

test("describe shows a control plane with its Machines, and a host", async () => {
  const user = newUser({ flags: ["--state", "state"] });
  const { stdout: input } = await user.ironherd("generate", "cluster", "demo", "-i", "simulated");
  await user.run(["up", "-f", "-"], { input });
  expect((await user.ironherd("describe", "kcp/demo-control-plane")).stdout).toMatch(
    /Machines\n.*\n +demo-control-plane-\w+ +Running[^]*MachineCreated/,
  );
  const host = {
    apiVersion: "metal3.io/v1alpha1",
    kind: "BareMetalHost",
    metadata: { name: "a" },
    spec: { online: true },
  };
  await user.ironherd("up", "--no-wait", "-f", user.save("host.yaml", [host]));
  expect((await user.ironherd("describe", "bmh", "a")).stdout).toMatch(
    /^BareMetalHost default\/a\n[^]*Online: +true[^]*Conditions/,
  );
});
