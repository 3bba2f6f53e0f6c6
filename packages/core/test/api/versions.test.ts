// Every kind of every provider, in objects drawn from its own schema.

import { convertObject, crdOf, loadProviders, Registry } from "@ironherd/core";
import fc from "fast-check";
import { describe, expect, test } from "vitest";

const registry = new Registry(await loadProviders({ beside: import.meta.dirname }));
const NOTE = "ironherd.io/conversion";
const word = fc.constantFrom("a", "b", "c", "example.com", "AWSMachineTemplate", "infrastructure.cluster.x-k8s.io");

function arbitraryOf(schema) {
  if (schema.description?.startsWith("Not implemented")) return fc.constant(undefined);
  if (schema.enum) return fc.constantFrom(...schema.enum);
  if (schema.type === "string") return word;
  if (schema.type === "boolean") return fc.boolean();
  if (schema.type === "array")
    return fc
      .array(arbitraryOf(schema.items ?? {}), { maxLength: 3 })
      .map((list) => list.filter((item) => item !== undefined));
  if (schema.properties) {
    const fields = Object.entries(schema.properties).map(([key, field]) => [key, arbitraryOf(field)]);
    return fc.record(Object.fromEntries(fields), { requiredKeys: schema.required ?? [], noNullPrototype: true });
  }
  if (schema.type === "object")
    return fc.dictionary(word, arbitraryOf(schema.additionalProperties ?? { type: "string" }), {
      maxKeys: 2,
      noNullPrototype: true,
    });
  return fc.nat(7_200);
}

const asJson = (value) => JSON.parse(JSON.stringify(value));
const convert = (object, version) =>
  asJson(convertObject(registry, object, `${object.apiVersion.split("/")[0]}/${version}`));
const withoutNote = ({ metadata: { annotations: { [NOTE]: _note, ...annotations } = {}, ...metadata }, ...rest }) => ({
  ...rest,
  metadata,
  annotations,
});

const cases = registry.kinds.flatMap((kind) =>
  Object.keys(kind.convertsFrom ?? {}).map((old) => ({ name: kind.kind, kind, old })),
);

describe.each(cases)("$name in $old", ({ kind, old }) => {
  const schema = crdOf(kind).spec.versions[0].schema.openAPIV3Schema.properties.spec;
  const objects = arbitraryOf(schema).map((spec) =>
    asJson({
      apiVersion: `${kind.group}/${kind.version}`,
      kind: kind.kind,
      metadata: { namespace: "default", name: "x" },
      spec,
    }),
  );
  const check = (property) => fc.assert(fc.property(objects, property), { numRuns: 60, seed: 20_261_225 });

  test("reading and writing it back changes nothing, from either side", () => {
    check((object) => {
      const earlier = convert(object, old);
      expect(withoutNote(convert(earlier, kind.version))).toEqual(withoutNote(object));
      // As a client would write it, with no note.
      const written = { ...earlier, metadata: object.metadata };
      expect(withoutNote(convert(convert(written, kind.version), old))).toEqual(withoutNote(written));
    });
  });
});

const deployment = (spec) => ({
  apiVersion: "cluster.x-k8s.io/v1beta1",
  kind: "MachineDeployment",
  metadata: { namespace: "default", name: "x" },
  spec,
});
const infrastructureRef = {
  apiVersion: "infrastructure.cluster.x-k8s.io/v1beta2",
  kind: "AWSMachineTemplate",
  name: "t",
  namespace: "default",
};

test("an object reads back as it was spelt, and an edit in between wins over the note", () => {
  const written = deployment({
    revisionHistoryLimit: 3,
    strategy: { rollingUpdate: { deletePolicy: "Oldest" } },
    template: { spec: { infrastructureRef, nodeDrainTimeout: "5m" } },
  });
  const stored = convert(written, "v1beta2");
  expect(stored.spec).toEqual({
    deletion: { order: "Oldest" },
    template: {
      spec: {
        infrastructureRef: { apiGroup: "infrastructure.cluster.x-k8s.io", kind: "AWSMachineTemplate", name: "t" },
        deletion: { nodeDrainTimeoutSeconds: 300 },
      },
    },
  });
  expect(convert(stored, "v1beta1").spec).toEqual(written.spec);
  stored.spec.template.spec.deletion.nodeDrainTimeoutSeconds = 61;
  expect(convert(stored, "v1beta1").spec.template.spec.nodeDrainTimeout).toBe("61s");
});

test("references are served with their namespace, in whichever version they were written", () => {
  const { namespace: _namespace, ...templateRef } = infrastructureRef;
  const stored = (kind, spec) => ({ ...deployment(spec), apiVersion: "cluster.x-k8s.io/v1beta2", kind });
  const ref = { apiGroup: "infrastructure.cluster.x-k8s.io", kind: "AWSCluster", name: "c" };
  const cluster = convert(stored("Cluster", { infrastructureRef: ref, controlPlaneRef: ref }), "v1beta1");
  const check = convert(stored("MachineHealthCheck", { remediation: { templateRef } }), "v1beta1");
  const old = convert(
    convert(deployment({ template: { spec: { infrastructureRef: templateRef } } }), "v1beta2"),
    "v1beta1",
  );
  const references = [
    ...Object.values(cluster.spec),
    check.spec.remediationTemplate,
    old.spec.template.spec.infrastructureRef,
  ];
  expect(references).toMatchObject(Array(4).fill({ namespace: "default" }));
});

test("the order of a control plane's flags survives a v1beta1 client, so its edit rolls nothing", () => {
  const extraArgs = [
    { name: "z", value: "1" },
    { name: "a", value: "2" },
    { name: "z", value: "3" },
  ];
  const stored = {
    apiVersion: "controlplane.cluster.x-k8s.io/v1beta2",
    kind: "KubeadmControlPlane",
    metadata: { name: "x" },
    spec: { replicas: 1, kubeadmConfigSpec: { clusterConfiguration: { apiServer: { extraArgs } } } },
    status: { initialization: { controlPlaneInitialized: true } },
  };
  const read = convert(stored, "v1beta1");
  expect([read.spec.kubeadmConfigSpec.clusterConfiguration.apiServer.extraArgs, read.status]).toEqual([
    { z: "3", a: "2" },
    { initialized: true },
  ]);
  expect(convert({ ...read, spec: { ...read.spec, replicas: 3 } }, "v1beta2").spec).toEqual({
    ...stored.spec,
    replicas: 3,
  });
});

test("what has no meaning is refused by name, and a note cannot reach outside the spec", () => {
  const foreign = deployment({
    template: { spec: { infrastructureRef: { ...infrastructureRef, namespace: "other" } } },
  });
  expect(() => convert(foreign, "v1beta2")).toThrow(
    "spec.template.spec.infrastructureRef must stay in the namespace default",
  );
  const forged = deployment({});
  forged.metadata.annotations = {
    [NOTE]: JSON.stringify([
      [["metadata", "name"], "x", "y"],
      [["status"], null, { replicas: 1 }],
    ]),
  };
  expect(convert(forged, "v1beta2")).toEqual({ ...deployment({}), apiVersion: "cluster.x-k8s.io/v1beta2" });
});
