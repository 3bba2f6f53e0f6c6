// What `up` and `plan` refuse in a class or its Clusters, and what the patches make of the rest.

import * as core from "@ironherd/core";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { classFleet, clusterOf, MAX_ROLLING, runningClass, workerPatch, workers } from "./fleet.ts";

const CPUS = "/spec/template/spec/cpus";
const cpus = (value) => ({ variables: [{ name: "cpus", value }] });
const patching =
  (...args) =>
  ({ definition }) =>
    void definition.spec.patches.push(workerPatch("extra", ...args));
const rendering = (template) => patching([{ op: "add", path: CPUS, valueFrom: { template } }]);

function prepare(fleet, cluster) {
  const file = (name, objects) => ({
    name,
    text: objects.map((object) => stringify(object, { version: "1.1", aliasDuplicateObjects: false })).join("---\n"),
  });
  return core.prepareManifests([file("class.yaml", fleet.parts), file("cluster.yaml", [cluster])], fleet);
}

test.for([
  [
    "a value of the wrong type",
    cpus("two"),
    /^cluster.yaml:17: Cluster demo: spec.topology.variables\[0].value \(the variable cpus\) must be a whole number/,
  ],
  ["a value that breaks a rule", cpus(3), /cluster.yaml:17: .*\(the variable cpus\) .*must be even/],
  [
    "an override that breaks it",
    { pools: [workers("a", { variables: { overrides: cpus(3).variables } })] },
    /cluster.yaml:18: .*overrides\[0].value .*must be even/,
  ],
  [
    "an unknown variable",
    { variables: [{ name: "cpu", value: 2 }] },
    /cluster.yaml:16: .*is "cpu", which the class does not define.*cpus/,
  ],
  [
    "a variable that is given twice",
    { variables: [...cpus(2).variables, ...cpus(4).variables] },
    /cluster.yaml:18: .*repeats "cpus"/,
  ],
  [
    "an unknown pool class",
    { pools: [workers("a", { class: "workers" })] },
    /cluster.yaml:12: .*is "workers", which the class does not define/,
  ],
  ["two pools of one name", { pools: [workers(), workers()] }, /cluster.yaml:16: .*repeats "general"/],
  [
    "an unknown class",
    { classRef: { name: "nothing" } },
    /cluster.yaml:8: .*names ClusterClass default\/nothing, which is in neither/,
  ],
  [
    "a MachinePool of a MachineDeployment's class",
    { workers: { machinePools: [workers()] } },
    /machinePools\[0].class is "worker", which the class does not define/,
  ],
  [
    "an even control plane",
    { controlPlane: { replicas: 2 } },
    /cluster.yaml:6: .*it gives KubeadmControlPlane .*replicas must be odd/,
  ],
  [
    "a health check without a definition",
    { controlPlane: { healthCheck: { enabled: true } } },
    /neither the class nor the Cluster defines one/,
  ],
  [
    "a wave that is no number",
    { metadata: { labels: { "ironherd.io/wave": "first" } } },
    /cluster.yaml:6: .*wave must be a whole number/,
  ],
])("a Cluster with %s is refused", async ([, topology, message]) => {
  await expect(prepare(await classFleet(), clusterOf("demo", topology))).rejects.toThrow(message);
});

test.for([
  [
    "no value for a required variable",
    ({ definition }) => delete definition.spec.variables[0].schema.openAPIV3Schema.default,
    /cluster.yaml:.*lacks cpus, which the class requires/,
  ],
  [
    "a default that breaks its rule",
    ({ definition }) => (definition.spec.variables[0].schema.openAPIV3Schema.default = 3),
    /class.yaml:\d+: .*default .*must be even/,
  ],
  [
    "a function that reads the environment",
    rendering('{{ env "HOME" }}'),
    /class.yaml:\d+: .*is not a valid template: .*env/,
  ],
  ["a template that fails", rendering('{{ fail "too small" }}'), /the patch extra fails: .*too small/],
  ["a template that gives no YAML", rendering("a: b: c"), /the patch extra gives no valid YAML/],
  [
    "an undefined variable",
    patching([{ op: "add", path: CPUS, valueFrom: { variable: "cpu" } }]),
    /class.yaml:\d+: .*names cpu, which the class does not define/,
  ],
  [
    "a variable that is not set",
    patching([{ op: "add", path: CPUS, valueFrom: { variable: "builtin.nothing" } }]),
    /needs the variable builtin.nothing/,
  ],
  ["a patch without a value", patching([{ op: "add", path: CPUS }]), /needs exactly one of value/],
  [
    "a patch of a missing field",
    patching([{ op: "remove", path: "/spec/template/spec/disk" }]),
    /cannot remove \/spec\/template\/spec\/disk/,
  ],
  [
    "a patch that replaces a field that the kind lacks",
    patching([{ op: "replace", path: "/spec/template/spec/disk/size", value: 1 }]),
    /disk is not a known field/,
  ],
  [
    "a patch of the metadata",
    patching([{ op: "add", path: "/metadata/name", value: "a" }]),
    /must begin with \/spec\//,
  ],
  [
    "an external patch",
    patching([], { external: { generatePatchesExtension: "a" } }),
    /patches\[1].external is not implemented/,
  ],
  [
    "a selector of another version",
    ({ definition }) => (definition.spec.patches[0].definitions[0].selector.apiVersion += "0"),
    /selector matches no template/,
  ],
  [
    "a template that names itself",
    patching([
      {
        op: "add",
        path: CPUS,
        valueFrom: {
          template: "{{ add1 (mod (adler32sum .builtin.machineDeployment.infrastructureRef.name | atoi) 1000) }}",
        },
      },
    ]),
    /replaced for ever/,
  ],
  [
    "a naming template that gives no name",
    ({ definition }) => (definition.spec.controlPlane.naming = { template: "A {{ .random }}" }),
    /gives "A \w{5}", which is not a valid name/,
  ],
  [
    "a naming template with an unknown key",
    ({ definition }) => (definition.spec.controlPlane.naming = { template: "{{ .clutser.name }}" }),
    /the naming template of the control plane fails/,
  ],
  [
    "one of Kubernetes' own templates",
    ({ definition }) =>
      Object.assign(definition.spec.infrastructure.templateRef, { apiVersion: "v1", kind: "PodTemplate" }),
    /must name a provider's template/,
  ],
  [
    "a limit of no clusters",
    ({ definition }) => (definition.metadata.annotations[MAX_ROLLING] = "0"),
    /must be a whole number above 0/,
  ],
  [
    "other versions",
    ({ definition }) => (definition.spec.kubernetesVersions = ["v1.35.0"]),
    /version must be one of the class's kubernetesVersions: v1.35.0/,
  ],
  [
    "an unknown field in its cluster's template",
    ({ infra }) => (infra.spec.template.spec.zone = "a"),
    /it gives SimulatedCluster .*spec.zone is not a known field/,
  ],
])("a class with %s is refused", async ([, spoil, message]) => {
  const fleet = await classFleet();
  spoil(fleet);
  await expect(prepare(fleet, clusterOf())).rejects.toThrow(message);
});

test("edits that the running cluster cannot take are refused", async () => {
  const fleet = await runningClass();
  await fleet.stop();
  await expect(prepare(fleet, clusterOf("demo", { version: "v1.36.0" }))).rejects.toThrow(
    "only one minor version at a time",
  );
  await expect(prepare(fleet, clusterOf("demo", { version: "v1.33.0" }))).rejects.toThrow(
    "cannot go back from v1.34.0",
  );

  await fleet.apply(clusterOf("demo", cpus(4)));
  fleet.definition.spec.variables[0].schema.openAPIV3Schema["x-kubernetes-validations"] = [
    { rule: "self >= oldSelf", message: "cannot shrink" },
  ];
  await expect(prepare(fleet, clusterOf("demo", cpus(2)))).rejects.toThrow("cannot shrink");
  fleet.infra.spec.template.spec.directory = "/elsewhere";
  await expect(prepare(fleet, clusterOf("demo", cpus(4)))).rejects.toThrow(
    /SimulatedCluster .*spec.directory cannot be changed/,
  );
});

test("an object that the class has not made is not taken", async () => {
  const fleet = await classFleet();
  fleet.definition.spec.infrastructure.naming = { template: "{{ .cluster.name }}" };
  await fleet.apply({ ...fleet.infra, kind: "SimulatedCluster", metadata: { name: "demo" }, spec: {} });
  await expect(prepare(fleet, clusterOf())).rejects.toThrow(
    "SimulatedCluster default/demo exists, and the class has not made it",
  );
});

test("patches see every builtin value, are applied in order, and follow enabledIf and wildcards", async () => {
  const fleet = await classFleet();
  const { apiVersion, kind } = fleet.bootstrap;
  const append = (name, names, template, enabledIf?) => ({
    name,
    enabledIf,
    definitions: [
      {
        selector: { apiVersion, kind, matchResources: { machineDeploymentClass: { names } } },
        jsonPatches: [{ op: "add", path: "/spec/template/spec/preKubeadmCommands/-", valueFrom: { template } }],
      },
    ],
  });
  fleet.definition.spec.patches.push(
    append(
      "all",
      ["*"],
      `{{ dict "cluster" .builtin.cluster "machineDeployment" (omit .builtin.machineDeployment "bootstrap") | toJson | toJson }}`,
    ),
    append("off", ["work*"], "never", "{{ gt .cpus 2.0 }}"),
    append("on", ["*ker"], "cpus-{{ .cpus }}", "{{ eq .cpus 2.0 }}"),
  );
  const cluster = clusterOf("demo", { version: "1.34.0", metadata: { labels: { a: "b" }, annotations: { c: "d" } } });
  cluster.spec.clusterNetwork = { pods: { cidrBlocks: ["10.0.0.0/8"] }, serviceDomain: "local" };
  const { objects } = await core.planManifests(await prepare(fleet, cluster), { ...fleet, objects: true });
  const {
    metadata: { name, labels },
    spec: {
      template: { spec },
    },
  } = objects.find((one) => one.kind === "MachineDeployment");
  const [builtin, ...rest] = objects.find((one) => one.kind === kind).spec.template.spec.preKubeadmCommands;
  expect(rest).toEqual(["cpus-2"]);
  expect(JSON.parse(builtin)).toEqual({
    cluster: {
      name: "demo",
      namespace: "default",
      uid: expect.any(String),
      metadata: {
        labels: { a: "b", "cluster.x-k8s.io/cluster-name": "demo", "topology.cluster.x-k8s.io/owned": "" },
        annotations: { c: "d" },
      },
      topology: {
        version: "v1.34.0",
        class: "standard",
        classNamespace: "default",
        classRef: { namespace: "default", name: "standard" },
      },
      network: { pods: ["10.0.0.0/8"], serviceDomain: "local" },
    },
    machineDeployment: {
      name,
      version: "v1.34.0",
      class: "worker",
      topologyName: "general",
      replicas: 1,
      metadata: { labels },
      infrastructureRef: { name: spec.infrastructureRef.name },
    },
  });
});
