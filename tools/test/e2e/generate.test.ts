import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { newUser } from "../support/user.ts";

const TEMPLATE = `# kept
apiVersion: v1
kind: ConfigMap
metadata:
  name: \${CLUSTER_NAME}
data:
  mode: "0644"
  minor: \${KUBERNETES_VERSION%.*}
  text: "\${GREETING} \${WHO:=world} $$HOME $HOME \${ZONE}"
  counts: "\${CONTROL_PLANE_MACHINE_COUNT}/\${WORKER_MACHINE_COUNT} in \${NAMESPACE}"
`;

test("the simulated template goes through a pipe into a running cluster, which can be moved, scaled and rolled", async () => {
  const flags = ["--state", "first"];
  const user = newUser({ flags });
  const counts = ["--control-plane-machine-count", "3", "--worker-machine-count", "2"];
  const { stdout: input } = await user.ironherd(
    "generate",
    "cluster",
    "demo",
    "--infrastructure",
    "simulated",
    ...counts,
  );
  expect((await user.run(["up", "-f", "-"], { input })).code).toBe(0);
  const before = await user.list("machines");
  expect(before.map(({ status }) => status.phase)).toEqual(Array(5).fill("Running"));
  const { stdout: kubeconfig } = await user.ironherd("kubeconfig", "demo");
  expect(parse(kubeconfig)["current-context"]).toBe("demo-admin@demo");
  await user.ironherd("move", "--to-state", "second");
  flags[1] = "second";
  expect(await user.run(["kubeconfig", "other"])).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("Cluster default/other does not exist"),
  });

  expect(await user.run(["scale", "kcp/demo-control-plane", "--replicas=2"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("must be odd"),
  });
  await user.ironherd("scale", "kcp/demo-control-plane", "--replicas=1");
  await user.ironherd("rollout", "restart", "kcp/demo-control-plane");
  await user.ironherd("rollout", "status", "kcp/demo-control-plane");
  expect((await user.ironherd("kubeconfig", "demo")).stdout).toBe(kubeconfig);
  const isNew = ({ metadata }) => !before.some((old) => old.metadata.name === metadata.name);
  expect((await user.list("machines")).map(isNew)).toEqual([true, false, false]);
});

test("the AWS template is accepted once the variables that it lists are set", async () => {
  const user = newUser();
  const generate = ["generate", "cluster", "prod", "-i", "aws", "--kubernetes-version", "v1.34.0"];
  const variables = JSON.parse((await user.ironherd(...generate, "--list-variables", "-o", "json")).stdout);
  const env = Object.fromEntries(variables.filter(({ required }) => required).map(({ name }) => [name, "eu-west-1"]));
  const { stdout: input } = await user.run(generate, { env });
  expect(await user.run(["up", "--no-wait", "-f", "-"], { input })).toMatchObject({
    code: 0,
    stderr: expect.not.stringContaining("warning"),
  });
});

test("--from fills in flags, then the environment, then defaults, and names all that is missing", async () => {
  const user = newUser({ env: { WORKER_MACHINE_COUNT: "7", KUBERNETES_VERSION: "v1.1.1" } });
  const generate = ["generate", "cluster", "demo", "--from", user.save("template.yaml", TEMPLATE)];
  expect(await user.run(generate)).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringMatching(/:9: the variable GREETING is not set\n.*ZONE is not set/),
  });

  const env = { GREETING: "s3cret", ZONE: "" };
  const listing = (await user.run([...generate, "--list-variables"], { env })).stdout;
  expect(listing).toMatch(/^GREETING +yes\n(.*\n)*WHO +no +world$/m);
  const { stdout } = await user.run([...generate, "--kubernetes-version=v1.34.2", "--target-namespace=007"], { env });
  expect(stdout).toContain("# kept");
  expect(parseAllDocuments(stdout)[0].toJS()).toMatchObject({
    metadata: { name: "demo", namespace: "007" },
    data: { mode: "0644", minor: "v1.34", text: "s3cret world $HOME $HOME ", counts: "1/7 in 007" },
  });
  expect(await user.run([...generate, "--write-to", "out.yaml"], { env })).toMatchObject({ code: 0, stdout: "" });
  expect(statSync(join(user.home, "out.yaml")).mode & 0o777).toBe(0o600);
});

test.each([
  [["demo"], "say which template"],
  [["demo", "-i", "azure"], "these have: aws, baremetal, openstack, simulated"],
  [["demo", "-i", "aws", "-f", "eks"], "aws has no flavor eks; it has: default"],
  [["Demo!", "-i", "simulated"], "the cluster's name must be lower-case"],
])("generate cluster %j is refused", async (args, message) => {
  expect(await newUser().run(["generate", "cluster", ...args])).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});
