import { chooseStore, crdOf, installCrds, openStore, Registry } from "@ironherd/core";
import { declaredSpec, refusalOf } from "@ironherd/core/provider";
import aws from "@ironherd/provider-aws";
import baremetal from "@ironherd/provider-baremetal";
import kubeadm from "@ironherd/provider-kubeadm";
import openstack from "@ironherd/provider-openstack";
import { needs, startKubernetes } from "@ironherd/tools";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { validateSpec } from "../../../packages/core/src/api/validate.ts";
import { emptiableFields, upstreamCrd, valueWith } from "../support/from-schema.ts";

const { kinds } = new Registry([aws, openstack, baremetal, kubeadm]);
const specSchema = ({ spec: { versions } }, { version }) =>
  versions.find(({ name }) => name === version).schema.openAPIV3Schema.properties.spec;

function upstreamSchema(kind) {
  const crd = upstreamCrd(kind);
  return crd && specSchema(crd, kind);
}

const objectWith = (spec) => ({ metadata: { namespace: "default", name: "a" }, spec });

/** The errors of a spec, but for unsupported fields. */
const errorsOf = (kind, spec) =>
  validateSpec(kind, objectWith(spec))
    .problems.filter(({ warning, message }) => !warning && !message.includes("is not implemented"))
    .map(({ path, message }) => `${path.join(".")} ${message}`);

needs("shared")("in specs made from upstream's CRDs", () => {
  test("an empty value causes no error that leaving the field out would not", { timeout: 120_000 }, () => {
    for (const kind of kinds) {
      const schema = upstreamSchema(kind);
      if (!schema) continue;
      // An empty dynamicHostAllocation asks for a host, upstream too.
      const fields = emptiableFields(schema).filter((path) => !path.includes("dynamicHostAllocation"));
      const added = (paths) => {
        const otherwise = errorsOf(kind, valueWith(schema, paths, { unset: true }));
        // A field that is refused anyway, as a filter without criteria is, may be refused in other words.
        const faulted = otherwise.map((error) => error.split(" ")[0]).filter((field) => field !== "spec");
        const isKnown = (error) => otherwise.includes(error) || faulted.some((field) => error.startsWith(field));
        return errorsOf(kind, valueWith(schema, paths)).filter((error) => !isKnown(error));
      };
      expect([kind.kind, fields.flatMap((path) => added([path]))]).toEqual([kind.kind, []]);
      const texts = fields.filter(
        (path) => path.reduce((value, step) => value[step], valueWith(schema, [path])) === "",
      );
      const property = fc.property(fc.subarray(texts, { maxLength: Math.min(8, texts.length) }), (paths) => {
        expect([kind.kind, added(paths)]).toEqual([kind.kind, []]);
      });
      fc.assert(property, { seed: 22, numRuns: 50 });
    }
  });

  test("our own CRDs let the API server take each empty text and list too", () => {
    const refused = kinds.flatMap((kind) => {
      const schema = upstreamSchema(kind);
      const ours = specSchema(crdOf(kind), kind);
      const fieldAt = (path) =>
        path.reduce((field, step) => (step === 0 ? field?.items : field?.properties?.[step]), ours);
      const allowed = new Set(emptiableFields(ours).map(String));
      return (schema ? emptiableFields(schema) : [])
        .filter((path) => /string|array/.test(fieldAt(path)?.type) && !allowed.has(String(path)))
        .filter((path) => errorsOf(kind, valueWith(schema, [path])).length === 0)
        .map((path) => `${kind.kind} ${path.join(".")}`);
    });
    expect(refused).toEqual([]);
  });
});

test("an empty value is dropped where it means nothing, and kept where it means something", () => {
  const kind = kinds.find((one) => one.kind === "AWSMachine");
  const object = objectWith({
    instanceType: "t3.large",
    ami: { id: "" },
    subnet: { id: "" },
    sshKeyName: "",
    spotMarketOptions: {},
  });
  expect(refusalOf(kind, object)).toBeUndefined();
  expect(declaredSpec(kind, object)).toEqual({
    instanceType: "t3.large",
    ami: {},
    sshKeyName: "",
    spotMarketOptions: {},
  });
  expect(refusalOf(kind, objectWith({ instanceType: "" }))).toContain("spec.instanceType must not be empty");
});

needs("kubernetes")("an API server with our CRDs", () => {
  test("takes an empty ID, lets the engine fill it in, and then keeps it", async () => {
    const lab = await startKubernetes();
    onTestFinished(() => lab.stop());
    const store = await openStore(chooseStore({ kubeconfig: lab.kubeconfig }, {}));
    onTestFinished(() => store.close());
    await installCrds(store, new Registry([aws]));
    const cases = {
      AWSMachine: (providerID) => ({ instanceType: "t3.large", providerID }),
      AWSCluster: (id) => ({ region: "eu-west-1", network: { vpc: { id } } }),
    };
    for (const [name, specWith] of Object.entries(cases)) {
      const kind = kinds.find((one) => one.kind === name);
      const { metadata } = await store.create(kind, objectWith(specWith("")));
      await store.patch(kind, metadata, { spec: specWith("first") });
      await expect(store.patch(kind, metadata, { spec: specWith("second") })).rejects.toThrow("cannot be changed");
    }
  });
});
