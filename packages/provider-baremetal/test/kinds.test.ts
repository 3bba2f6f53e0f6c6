import { crdOf, generateCluster, prepareManifests, readTemplate, Registry, templateVariables } from "@ironherd/core";
import baremetal, { Metal3Cluster, Metal3MachineTemplate } from "@ironherd/provider-baremetal";
import kubeadm from "@ironherd/provider-kubeadm";
import { needs } from "@ironherd/tools";
import { expect, test } from "vitest";
import { upstreamCrd } from "../../../tools/test/support/from-schema.ts";
import { parseBmcAddress } from "../src/bmc/address.ts";
import { dataAddress } from "../src/settings.ts";
import { host, hostAt, INFRA, ISO, LIVE, metal3, object } from "./support/objects.ts";
import { newSite } from "./support/site.ts";

test.each([
  ["10.0.0.7", { protocol: "ipmi", host: "10.0.0.7", port: 623, privilege: "ADMINISTRATOR" }],
  ["bmc-7.example:6230", { protocol: "ipmi", host: "bmc-7.example", port: 6230 }],
  ["ipmi://[fd00::7]:6230?privilegelevel=operator", { host: "fd00::7", port: 6230, privilege: "OPERATOR" }],
  ["libvirt://10.0.0.7:6233/", { protocol: "ipmi", port: 6233 }],
  ["redfish://bmc/redfish/v1/", { origin: "https://bmc", systemPath: undefined }],
  ["redfish+http://bmc:8000/redfish/v1/Systems/1", { origin: "http://bmc:8000", systemPath: "/redfish/v1/Systems/1" }],
  ["idrac-virtualmedia://bmc/redfish/v1/Systems/System.Embedded.1", { origin: "https://bmc" }],
  ["ilo5-redfish+https://[fd00::7]", { origin: "https://[fd00::7]" }],
  ["irmc://bmc", { operatorMayKnow: true }],
])("the address %s is understood", (address, expected) => {
  expect(parseBmcAddress(address)).toMatchObject(expected);
});

const at = (address) => hostAt("a", address, { username: "u", password: "p" });

test.each([
  [at("ipmi://-oexec"), "spec.bmc.address must be an address"],
  [at("bmc -I open"), "spec.bmc.address must be an address"],
  [at("redfish://root:hunter2@bmc"), /must hold no credentials(?!.*hunter2)/],
  [at("ipmi://bmc").slice(0, 1), "names Secret default/a-bmc, which is in neither"],
  [[host("a", { bmc: { address: "bmc", credentialsName: "other/secret" } })], "in the same namespace"],
  [[host("a", {}, { annotations: { "ironherd.io/driver": "ironic" } })], "must be builtin or metal3"],
  [[metal3("Metal3Machine", "a", {})], "spec.image is required, unless customDeploy"],
  [
    [metal3("Metal3Machine", "a", { ...LIVE, userData: { name: "a", namespace: "other" } })],
    "userData.namespace must be default",
  ],
  [
    [metal3("Metal3Machine", "a", { ...LIVE, dataTemplate: { name: "none" } })],
    "names Metal3DataTemplate default/none",
  ],
  [
    [metal3("Metal3Machine", "a", { ...LIVE, hostSelector: { matchExpressions: [{ key: "a", operator: "in" }] } })],
    "needs values",
  ],
  [
    [object(`${INFRA}/v1beta1`, "Metal3Cluster", "a", { noCloudProvider: true, cloudProviderEnabled: true })],
    "contradicts",
  ],
])("bad input %# is refused by name", async (objects, message) => {
  await expect((await newSite()).apply(...objects)).rejects.toThrow(message);
});

test("v1beta1 is converted", async () => {
  const site = await newSite();
  const spec = { image: { url: ISO, format: "live-iso" } };
  await site.apply(
    object(`${INFRA}/v1beta1`, "Metal3Cluster", "a", {
      noCloudProvider: false,
      failureDomains: { east: { controlPlane: true } },
    }),
    object(`${INFRA}/v1beta1`, "Metal3MachineTemplate", "a", { nodeReuse: true, template: { spec } }),
  );
  expect((await site.get(Metal3Cluster, "a")).spec).toEqual({
    cloudProviderEnabled: true,
    failureDomains: [{ name: "east", controlPlane: true }],
  });
  expect((await site.get(Metal3MachineTemplate, "a")).spec).toEqual({ nodeReuse: true, template: { spec: LIVE } });
});

test("the data server listens only where the operator says", () => {
  expect(dataAddress({})).toBeUndefined();
  for (const env of [{ LISTEN: "6180" }, { LISTEN: ":6180" }, { URL: "http://a" }, { LISTEN: "0.0.0.0:6180" }]) {
    const named = Object.entries(env).map(([name, value]) => [`IRONHERD_BAREMETAL_DATA_${name}`, value]);
    expect(() => dataAddress(Object.fromEntries(named))).toThrow(/IRONHERD_BAREMETAL_DATA_\w+ must/);
  }
});

test("the cluster template is accepted once its variables are set", async () => {
  const [{ store }, registry] = [await newSite(), new Registry([baremetal, kubeadm])];
  const template = await readTemplate(registry, "baremetal");
  const values = { clusterName: "demo", kubernetesVersion: "v1.34.0", env: {} };
  for (const { name, required } of templateVariables(template, values))
    if (required) values.env[name] = name.endsWith("URL") ? ISO : "api.invalid";
  const { text } = generateCluster(template, values, registry);
  expect((await prepareManifests([{ name: "template", text }], { store, registry })).warnings).toEqual([]);
});

/** Fields that only the second schema has. What the first leaves open is the operator's to judge. */
function lacking(ours, theirs, path) {
  if (!ours) return [path];
  if (theirs.items) return ours.items ? lacking(ours.items, theirs.items, `${path}[]`) : [];
  if (Object.keys(ours.properties ?? {}).length === 0) return [];
  return Object.entries(theirs.properties ?? {}).flatMap(([key, field]) =>
    lacking(ours.properties[key], field, `${path}.${key}`),
  );
}

needs("shared")("beside upstream's CRDs", () => {
  const kinds = baremetal.kinds.filter(({ kind }) => !kind.includes("Remediation"));
  test.for(kinds)("$kind has the same names and version, and the same fields in its spec", (kind) => {
    const theirs = upstreamCrd(kind).spec;
    const ours = crdOf(kind).spec;
    const [mine, upstream] = [ours, theirs].map(({ versions }) => versions.find(({ storage }) => storage));
    const { categories: _categories, ...names } = theirs.names;
    expect([ours.names, mine.name]).toMatchObject([names, upstream.name]);
    const [ourSpec, theirSpec] = [mine, upstream].map(({ schema }) => schema.openAPIV3Schema.properties.spec);
    expect([lacking(ourSpec, theirSpec, "spec"), lacking(theirSpec, ourSpec, "spec")]).toEqual([[], []]);
  });
});
