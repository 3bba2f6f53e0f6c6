import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { prepareManifests, readSources, substitute } from "@ironherd/core";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { cluster, newFleet, pool, scratchFolder, sourceOf } from "../support/fleet.ts";

const POOL = `apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: pool
spec:
  clusterName: demo
  replicas: 2
  template:
    spec:
      clusterName: demo
      bootstrap:
        dataSecretName: bootstrap
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: SimulatedMachineTemplate
        name: small
`;

const OLD_POOL = POOL.replace("v1beta2", "v1beta1").replace(
  "apiGroup: infrastructure.cluster.x-k8s.io",
  "apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1",
);

const prepare = async (text, options = {}) =>
  prepareManifests([sourceOf(cluster()), { name: "pool.yaml", text }], { ...(await newFleet()), ...options });
const declared = async (text) => (await prepare(text)).changes.at(-1).manifest;

describe("a mistake is named with its file, line and cause", () => {
  test.for([
    [POOL.replace("  replicas", "\treplicas"), "pool.yaml:7: not valid YAML: Tabs are not allowed as indentation"],
    [POOL.replace("replicas: 2", "replicas: 2\n  replicas: 3"), "pool.yaml:8: not valid YAML: Map keys must be unique"],
    [POOL.replace("replicas: 2", "replicas: *nowhere"), "not valid YAML: Unresolved alias"],
    [POOL.replace("  replicas", "   replicas"), "pool.yaml:7: not valid YAML: This line is indented wrongly"],
    ["just words", "pool.yaml:1: this document must be a mapping"],
    [POOL.replace("kind: MachineDeployment\n", ""), "pool.yaml:1: pool: kind is required"],
    [
      POOL.replace("MachineDeployment", "MachineDeploymnet"),
      /pool.yaml:2: .* is not a kind .*; did you mean MachineDeployment\?/,
    ],
    [
      POOL.replace("MachineDeployment", "ExtensionConfig"),
      "pool.yaml:2: ExtensionConfig pool: kind ExtensionConfig is not implemented by Ironherd. Use a class's inline patches",
    ],
    [
      POOL.replace("v1beta2", "v1alpha3"),
      "pool.yaml:1: MachineDeployment pool: apiVersion must be cluster.x-k8s.io/v1beta2 or cluster.x-k8s.io/v1beta1. v1alpha3 is retired",
    ],
    [
      POOL.replace("replicas", "replicsa"),
      "pool.yaml:7: MachineDeployment pool: spec.replicsa is not a known field; did you mean replicas?",
    ],
    [
      POOL.replace("name: pool", "name: pool\n  lables: {}"),
      "pool.yaml:5: MachineDeployment pool: metadata.lables is not a known field; did you mean labels?",
    ],
    [`${POOL}sepc: {}`, "pool.yaml:17: MachineDeployment pool: sepc is not a known field"],
    [
      POOL.replace("replicas: 2", 'replicas: "2"'),
      "pool.yaml:7: MachineDeployment pool: spec.replicas must be a number",
    ],
    [POOL.replace("replicas: 2", "replicas: -1"), "spec.replicas must be at least 0"],
    [POOL.replace("replicas: 2", "replicas: 1000000"), "spec.replicas must be at most 10000"],
    [
      POOL.replace("name: pool", "name: My_Pool"),
      "pool.yaml:4: MachineDeployment My_Pool: metadata.name must be lower-case",
    ],
    [
      POOL.replace("name: pool", "name: pool\n  labels: {on: yes}"),
      "metadata.labels.true must be text; put the value in quotes",
    ],
    [
      `${POOL}      version: 1.34`,
      "pool.yaml:17: MachineDeployment pool: spec.template.spec.version must be text; put the value in quotes",
    ],
    [
      POOL.replace("name: small", "name: huge"),
      "pool.yaml:13: MachineDeployment pool: spec.template.spec.infrastructureRef names SimulatedMachineTemplate default/huge, which is in neither the input nor the store",
    ],
    [
      POOL.replaceAll("clusterName: demo", "clusterName: dmeo"),
      "pool.yaml:6: MachineDeployment pool: spec.clusterName names Cluster default/dmeo",
    ],
    [POOL.replace("replicas: 2", "machineNaming: {template: fixed}"), "must contain {{ .random }}"],
    [`${POOL}---\n${POOL}`, "pool.yaml:18: MachineDeployment pool is declared twice; the first is at pool.yaml:1"],
    [
      `${OLD_POOL}      nodeDrainTimeout: soon`,
      "pool.yaml:17: MachineDeployment pool: spec.template.spec.nodeDrainTimeout must be a duration",
    ],
    [
      `${OLD_POOL}  strategy:\n    rollingUpdate:\n      maxSruge: 1`,
      "pool.yaml:19: MachineDeployment pool: spec.strategy.rollingUpdate.maxSruge is not a known field",
    ],
    [
      `${OLD_POOL}        namespace: elsewhere`,
      "pool.yaml:13: MachineDeployment pool: spec.template.spec.infrastructureRef must stay in the namespace default",
    ],
    [
      "apiVersion: cluster.x-k8s.io/v1beta2\nkind: ClusterClass\nmetadata: {name: c}\nspec:\n  upgrade: {external: {generateUpgradePlanExtension: a}}",
      "pool.yaml:5: ClusterClass c: spec.upgrade is not implemented by Ironherd",
    ],
  ])("$1", async ([text, message]) => {
    await expect(prepare(text)).rejects.toThrow(message);
  });

  test("all at once", async () => {
    const { findings } = await prepare(`${POOL.replace("replicas", "size")}---\nkind: Secret\n`).catch(
      (error) => error,
    );
    expect(findings.map(({ line }) => line)).toEqual([7, 18, 18]);
  });

  test("also where -n and the manifest disagree", async () => {
    await expect(prepare(POOL.replace("name: pool", "name: pool\n  namespace: a"), { namespace: "b" })).rejects.toThrow(
      "metadata.namespace is a, but the command asks for b",
    );
  });

  test.for([
    "data: {value: canary!}",
    "stringData: {value: [canary]}",
    'stringData: {value: "canary" canary}',
    "stringData:\n  value: canary: canary",
    "stringData: {value: !vault canary}",
  ])("and never with a Secret's value: %j", async (body) => {
    await expect(prepare(`apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n${body}`)).rejects.toThrow(
      /^pool.yaml:\d(?!.*canary)/s,
    );
  });

  test("an alias bomb is refused", async () => {
    const levels = Array.from(
      { length: 12 },
      (_, level) => `a${level + 1}: &a${level + 1} [${Array(9).fill(`*a${level}`).join()}]`,
    );
    await expect(prepare(["a0: &a0 [x]", ...levels].join("\n"))).rejects.toThrow(
      "aliases are used more than 1000 times",
    );
  });
});

describe("a file as people save it", () => {
  const utf16 = (text) => Buffer.from(`\uFEFF${text}`, "utf16le");
  const exported = POOL.replace(
    "name: pool",
    "name: pool\n  uid: u\n  resourceVersion: '9'\n  creationTimestamp: 2030-01-01T00:00:00Z\n  finalizers: [x]\n  ownerReferences: [{apiVersion: v1, kind: Gone, name: g, uid: g}]",
  );

  test.for([
    ["with a byte-order mark and CRLF", () => `\uFEFF${POOL.replaceAll("\n", "\r\n")}`],
    ["with carriage returns alone", () => POOL.replaceAll("\n", "\r")],
    ["in UTF-16", () => utf16(POOL)],
    ["in big-endian UTF-16", () => utf16(POOL).swap16()],
    ["among empty documents", () => `---\n# nothing\n---\n${POOL}---\n`],
    ["with empty values", () => POOL.replace("replicas: 2", "replicas: 2\n  selector:\n  paused: null")],
    [
      "with anchors and merge keys",
      () =>
        POOL.replace("  clusterName: demo\n  r", "  <<: &named {clusterName: demo}\n  r").replace(
          "      clusterName: demo",
          "      <<: *named",
        ),
    ],
    ["as JSON", (clean) => JSON.stringify(clean, undefined, "\t")],
    ["in a List", (clean) => stringify({ apiVersion: "v1", kind: "List", items: [clean] })],
    ["as kubectl exports it", () => `${exported}status: {replicas: 2}`],
    ["in v1beta1", () => `${OLD_POOL}  progressDeadlineSeconds: 600\n  revisionHistoryLimit: 1\n  strategy: {}`],
  ])("%s reads the same", async ([, variant]) => {
    const clean = await declared(POOL);
    const [{ text }] = await readSources(["-"], Readable.from([Buffer.from(variant(clean))]));
    const { changes, warnings } = await prepare(text);
    expect([changes.at(-1).manifest, warnings]).toEqual([clean, []]);
  });

  test("has its dates left as text, as kubectl leaves them", async () => {
    const { spec, metadata } = await declared(
      POOL.replace("replicas: 2", "rollout: {after: 2030-01-01T00:00:00Z}").replace(
        "name: pool",
        "name: pool\n  annotations: {at: 12:30}",
      ),
    );
    expect([spec.rollout.after, metadata.annotations.at]).toEqual(["2030-01-01T00:00:00Z", "12:30"]);
  });

  test("is found in a folder, and its absence or encoding is named", async () => {
    const folder = join(scratchFolder(), "with space");
    mkdirSync(folder);
    await expect(readSources([folder])).rejects.toThrow("holds no .yaml, .yml or .json file");
    for (const name of ["b.yml", "a.json", "notes.txt"]) writeFileSync(join(folder, name), "{}");
    expect((await readSources([folder])).map(({ name }) => name)).toEqual(
      ["a.json", "b.yml"].map((name) => join(folder, name)),
    );
    await expect(readSources([join(folder, "c.yaml")])).rejects.toThrow(/c.yaml does not exist/);
    writeFileSync(join(folder, "b.yml"), Buffer.from("# café", "latin1"));
    await expect(readSources([folder])).rejects.toThrow("b.yml is not UTF-8 text");
  });
});

test("v1beta1's fields arrive where v1beta2 has them, and one that has no effect says so", async () => {
  const text = `${OLD_POOL}      nodeDrainTimeout: 1h30m
      nodeDeletionTimeout: 0s
  minReadySeconds: 7
  revisionHistoryLimit: 5
  strategy:
    remediation: {maxInFlight: 20%}
    rollingUpdate: {maxSurge: 2, deletePolicy: Oldest}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineHealthCheck
metadata: {name: check}
spec:
  clusterName: demo
  selector: {}
  maxUnhealthy: 40%
  nodeStartupTimeout: 10m
  unhealthyConditions: [{type: Ready, status: "False", timeout: 300s}]
`;
  const { changes, warnings } = await prepare(text);
  const [deployment, check] = changes.slice(-2).map(({ manifest }) => manifest);
  const machine = {
    version: undefined,
    minReadySeconds: 7,
    deletion: { nodeDrainTimeoutSeconds: 5_400, nodeDeletionTimeoutSeconds: 0 },
  };
  const rollout = { strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 2 } } };
  expect(deployment).toEqual(
    pool(2, {
      machine,
      rollout,
      remediation: { maxInFlight: "20%" },
      deletion: { order: "Oldest" },
      metadata: { namespace: "default" },
    }),
  );
  expect(check.spec).toMatchObject({
    checks: {
      nodeStartupTimeoutSeconds: 600,
      unhealthyNodeConditions: [{ type: "Ready", status: "False", timeoutSeconds: 300 }],
    },
    remediation: { triggerIf: { unhealthyLessThanOrEqualTo: "40%" } },
  });
  expect(warnings).toEqual([
    { file: "pool.yaml", line: 20, message: expect.stringContaining("revisionHistoryLimit was removed") },
  ]);
});

describe("substitution", () => {
  const env = { NAME: "demo", VERSION: "v1.34.2", EMPTY: "", TRICKY: "$& ${NAME}" };
  const expand = (text) => substitute([{ name: "t.yaml", text }], env)[0].text;

  test.for([
    ["${NAME}-${ NAME }", "demo-demo"],
    ["$NAME $$NAME $${NAME}", "$NAME $NAME ${NAME}"],
    ["${UNSET:=a} ${UNSET:-b} ${EMPTY=c} ${NAME:=d}", "a b c demo"],
    ['${UNSET:=["10.0.0.0/8"]} ${OTHER:=${NAME}-x}', '["10.0.0.0/8"] demo-x'],
    ["${VERSION%.*} ${VERSION%%.*} ${VERSION#v} ${VERSION##*.}", "v1.34 v1 1.34.2 2"],
    ["${NAME:0:2} ${NAME:1} ${#NAME} ${NAME^^} ${NAME^}", "de emo 4 DEMO Demo"],
    ["${VERSION/./-} ${VERSION//./-} ${VERSION/#v/}", "v1-34.2 v1-34-2 1.34.2"],
    ["${TRICKY}", "$& ${NAME}"],
  ])("%s gives %s", ([text, expected]) => {
    expect(expand(text)).toBe(expected);
  });

  test("names all missing variables together, and malformed ones", () => {
    expect(() => expand("a: ${ZED}\nb: ${ABLE} ${ZED}")).toThrow(
      "t.yaml:2: the variable ABLE is not set\nt.yaml:1: the variable ZED is not set",
    );
    expect(() => expand("\n${NAME")).toThrow("t.yaml:2: ${NAME is never closed");
    expect(() => expand("${NAME?no}")).toThrow("is not supported");
  });

  test("gives back any text whose dollars were doubled", () => {
    const text = fc.string({ unit: fc.constantFrom("$", "{", "}", "NAME", ":=", "\n", " ") });
    fc.assert(
      fc.property(text, (plain) => void expect(expand(plain.split("$").join("$$"))).toBe(plain)),
      { seed: 1 },
    );
  });
});
