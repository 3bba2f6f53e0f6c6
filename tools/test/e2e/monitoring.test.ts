import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { needs, programPath, repositoryFolder, startKubernetes } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { newUser } from "../support/user.ts";

const RULES = join(repositoryFolder, "monitoring/alerts.yaml");
const [{ rules }] = parse(readFileSync(RULES, "utf8")).groups;
const dashboard = JSON.parse(readFileSync(join(repositoryFolder, "monitoring/dashboard.json"), "utf8"));
const queries = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));

const POOL = 'namespace="a", kind="MachineDeployment", name="b"';
const CLUSTER = 'namespace="a", kind="Cluster", name="b"';
const calls = (result) => `ironherd_cloud_calls_total{provider="aws", result="${result}"}`;

/** For each alert: samples, one a minute, with which it fires after five hours, and changes to them with which it does not. */
const CASES = {
  IronherdNoLeader: [{ ironherd_leader: "0x300" }, { ironherd_leader: "1x300" }],
  IronherdClusterUnavailable: [
    { [`ironherd_condition{${CLUSTER}, type="Available", status="False"}`]: "1x300" },
    { [`ironherd_condition{${CLUSTER}, type="Available", status="False"}`]: "_x280 1x20" },
  ],
  IronherdReplicasNotReady: [
    { [`ironherd_replicas_desired{${POOL}}`]: "3x300", [`ironherd_replicas_ready{${POOL}}`]: "2x300" },
    { [`ironherd_replicas_ready{${POOL}}`]: "3x300" },
  ],
  IronherdRolloutStuck: [
    { [`ironherd_replicas_desired{${POOL}}`]: "3x300", [`ironherd_replicas_up_to_date{${POOL}}`]: "1x300" },
    { [`ironherd_replicas_up_to_date{${POOL}}`]: "1x270 2x30" },
    { [`ironherd_paused{${POOL}, reason="RolloutPaused"}`]: "1x300" },
  ],
  IronherdPausedTooLong: [
    { [`ironherd_paused{${CLUSTER}}`]: "1x300" },
    { [`ironherd_paused{${CLUSTER}}`]: "_x200 1x100" },
  ],
  IronherdMachineStuck: [
    { 'ironherd_machine_phase_seconds{phase="Deleting"}': "0+60x300" },
    {
      'ironherd_machine_phase_seconds{phase="Deleting"}': "600x300",
      'ironherd_machine_phase_seconds{phase="Running"}': "0+60x300",
    },
  ],
  IronherdCertificatesExpiring: [
    { ironherd_certificate_expiry_timestamp_seconds: "2000000x300" },
    { ironherd_certificate_expiry_timestamp_seconds: "3000000x300" },
  ],
  IronherdCloudCallsFailing: [
    { [calls("error")]: "0+10x300", [calls("ok")]: "0+10x300" },
    { [calls("ok")]: "0+100x300" },
  ],
  IronherdCloudThrottling: [{ [calls("throttled")]: "0+60x300" }, { [calls("throttled")]: "0+1x300" }],
  IronherdQueueBacklog: [{ ironherd_queue_depth: "2000x300" }, { ironherd_queue_depth: "2000x290 5x10" }],
};

needs("prometheus")("the real promtool", () => {
  const promtool = (...args) =>
    execFileSync(programPath("prometheus", "promtool"), args, { encoding: "utf8", stdio: "pipe" });

  test("accepts the rules, and the dashboard's queries", () => {
    const recorded = queries.map((expr, at) => ({
      record: `panel${at}`,
      expr: expr.replaceAll("$__rate_interval", "5m"),
    }));
    const file = newUser().save("queries.yaml", [{ groups: [{ name: "a", rules: recorded }] }]);
    expect(promtool("check", "rules", RULES, file).match(/SUCCESS/g)).toHaveLength(2);
  });

  test.for(rules.map(({ alert }) => alert))("sees %s fire when it should, and only then", (alert) => {
    const [firing, ...quiet] = CASES[alert];
    const caseOf = (samples, value) => ({
      input_series: Object.entries(samples).map(([series, values]) => ({ series, values })),
      promql_expr_test: [
        {
          expr: `count(ALERTS{alertname="${alert}", alertstate="firing"}) or vector(0)`,
          eval_time: "5h",
          exp_samples: [{ labels: "{}", value }],
        },
      ],
      interval: "1m",
    });
    const tests = [caseOf(firing, 1), ...quiet.map((changes) => caseOf({ ...firing, ...changes }, 0))];
    expect(promtool("test", "rules", newUser().save("test.yaml", [{ rule_files: [RULES], tests }]))).toContain(
      "SUCCESS",
    );
  });
});

test("a running manager serves every metric that a rule or a panel names, and tells a pause from health", async () => {
  const user = newUser({ flags: ["--state", "state"] });
  const { stdout: input } = await user.ironherd(
    "generate",
    "cluster",
    "demo",
    "-i",
    "simulated",
    "--worker-machine-count",
    "2",
  );
  await user.run(["up", "-f", "-"], { input });
  await user.ironherd(
    "annotate",
    "machine",
    "-l",
    "cluster.x-k8s.io/control-plane",
    "machine.cluster.x-k8s.io/certificates-expiry=2040-01-01T00:00:00Z",
  );
  const { output } = user.start(["run", "--listen=127.0.0.1:0"]);
  await expect.poll(() => output.stderr).toContain("leading");
  const { port } = JSON.parse(output.stderr.split("\n").find((line) => line.includes('"listening"')));
  const scrape = () => fetch(`http://127.0.0.1:${port}/metrics`).then((reply) => reply.text());
  await expect.poll(scrape).toMatch(/^ironherd_certificate_expiry_timestamp_seconds\{.*\} 2208988800$/m);
  expect(await scrape()).not.toMatch(/^ironherd_paused/m);

  await user.ironherd("pause", "cluster", "demo");
  await expect
    .poll(scrape)
    .toContain('ironherd_paused{namespace="default",cluster="demo",kind="Cluster",name="demo",reason="Paused"} 1');
  const text = await scrape();
  const named = new Set(JSON.stringify([rules.map(({ expr }) => expr), dashboard]).match(/ironherd_\w+/g));
  expect([...named].filter((name) => !new RegExp(`^${name}[{ ]`, "m").test(text))).toEqual([]);
  expect(
    text
      .match(/^ironherd_replicas_\w+\{.*/gm)
      .map((line) => line.replace(/\{.*kind="(\w+)".*\}/, " $1"))
      .sort(),
  ).toEqual(
    ["desired", "ready", "up_to_date"].flatMap((count) => [
      `ironherd_replicas_${count} KubeadmControlPlane 1`,
      `ironherd_replicas_${count} MachineDeployment 2`,
    ]),
  );
});

needs("helm", "kubernetes")("the Helm chart", () => {
  const helmOf =
    ({ home }) =>
    (...args) =>
      execFileSync(programPath("helm", "helm"), args, {
        cwd: home,
        env: { HOME: home },
        encoding: "utf8",
        maxBuffer: 2 ** 26,
      });
  const objectsIn = (text) =>
    Object.fromEntries(
      parseAllDocuments(text, { version: "1.1" })
        .map((one) => one.toJS())
        .filter(Boolean)
        .map((one) => [`${one.kind} ${one.metadata.name}`, one]),
    );

  test.for([
    [[], []],
    [
      ["--set", "namespace=fleet,image=example/ironherd:2"],
      ["-n", "fleet", "--image", "example/ironherd:2"],
    ],
  ])("with the values %j renders what install prints", async ([values, flags]) => {
    const user = newUser();
    await user.ironherd("install", "--chart", "chart");
    const { stdout } = await user.ironherd("install", "--print", ...flags);
    expect(objectsIn(helmOf(user)("template", "ironherd", "chart", "--include-crds", ...values))).toEqual(
      objectsIn(stdout),
    );
  });

  test("installs on a real API server, and leaves the CRDs when it is uninstalled", async () => {
    const [user, lab] = [newUser(), await startKubernetes()];
    onTestFinished(() => lab.stop());
    await user.ironherd("install", "--chart", "chart");
    helmOf(user)("install", "ironherd", "chart", "--kubeconfig", lab.kubeconfig, "--set", "image=example/ironherd:2");
    expect((await user.ironherd("version", "--kubeconfig", lab.kubeconfig)).stdout).toContain(
      "Manager Image: example/ironherd:2",
    );
    const manager = user.start(["run", "--kubeconfig", lab.kubeconfig, "--webhook-listen=127.0.0.1:0"]);
    const bundle = () => lab.kubectl(["get", "crd", "machines.cluster.x-k8s.io", "-o", "jsonpath={..caBundle}"]);
    await expect.poll(bundle).not.toBe("");
    await manager.kill("SIGTERM");
    helmOf(user)("uninstall", "ironherd", "--kubeconfig", lab.kubeconfig);
    expect([await bundle(), await lab.kubectl(["get", "deployments", "-A", "-o", "name"])]).toEqual([
      expect.stringMatching(/\w/),
      "",
    ]);
  });
});
