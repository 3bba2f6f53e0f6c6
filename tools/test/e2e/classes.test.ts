import { readFileSync } from "node:fs";
import { join } from "node:path";
import { repositoryFolder } from "@ironherd/tools";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { newUser } from "../support/user.ts";

const EXAMPLE = join(repositoryFolder, "examples/class");

test("plan groups the clusters that a class edit reaches, and rollout follows it", async () => {
  const user = newUser();
  await user.ironherd("up", "-f", EXAMPLE);
  const text = readFileSync(join(EXAMPLE, "class.yaml"), "utf8").replace("default: 2", "default: 8");
  const edit = user.save(
    "class.yaml",
    parseAllDocuments(text).map((document) => document.toJS()),
  );
  const { stdout } = await user.ironherd("plan", "-f", edit);
  expect(stdout).toMatch(
    /^In each of 2 clusters \(default\/east, default\/west\):\n {2}MachineDeployment general: 2 /m,
  );
  expect(stdout).toMatch(/spec.cpus: 2 -> 8\n[^]*Machines: 0 to create, 4 to replace, /);

  await user.ironherd("rollout", "pause", "clusterclass/standard");
  await user.ironherd("up", "-f", edit, "--yes");
  expect(await user.run(["rollout", "status", "clusterclass/standard"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("has not rolled out to Cluster east"),
  });
  await user.ironherd("rollout", "resume", "clusterclass/standard");
  expect((await user.ironherd("rollout", "status", "clusterclass/standard")).stdout).toContain("to 3 clusters");
  expect((await user.ironherd("plan", "-f", edit)).stdout).toBe("No Machine changes.\n");
});
