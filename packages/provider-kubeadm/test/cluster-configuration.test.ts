import { expect, test } from "vitest";
import { parse } from "yaml";
import { clusterDocument } from "../src/bootstrap/documents.ts";
import { updatedConfiguration } from "../src/control-plane/upgrade.ts";

const cluster = { name: "demo", spec: {} };
const documentOf = (apiServer, version = "v1.34.0") =>
  clusterDocument({ clusterConfiguration: { apiServer } }, { cluster, version });
const flags = (values) => Object.entries(values).map(([name, value]) => ({ name, value }));

function update(stored, wanted, options = {}) {
  const unfilled = [];
  const text = updatedConfiguration(JSON.stringify(stored), wanted, {
    ...options,
    onUnfilled: (field) => unfilled.push(field),
  });
  return { ...parse(text), unfilled };
}

test("a flag that is added beside a SAN with a placeholder takes effect", () => {
  const stored = documentOf({ certSANs: ["api.example.com", "node-1"] });
  const extraArgs = flags({ "audit-log-path": "-" });
  const wanted = documentOf({ certSANs: ["new.example.com", "api.example.com", "{{ local_hostname }}"], extraArgs });
  expect(update(stored, wanted)).toMatchObject({
    apiServer: { certSANs: ["new.example.com", "api.example.com", "node-1"], extraArgs },
    unfilled: [],
  });
});

test("a SAN that is removed is not taken for a placeholder's value", () => {
  const stored = documentOf({ certSANs: ["old.example.com", "node-1", "node-1.internal"] });
  const wanted = documentOf({ certSANs: ["{{ local_hostname }}.internal", "{{ local_hostname }}"] });
  const earlier = [{ apiServer: { certSANs: ["Old.example.com", "{{ local_hostname }}"] } }];
  expect(update(stored, wanted, { earlier }).apiServer.certSANs).toEqual(["node-1.internal", "node-1"]);
});

test.for([
  ["v1.30.4", "v1.31.0"],
  ["v1.31.0", "v1.30.4"],
  ["v1.30.4", "v1.30.5"],
  ["v1.33.0", "v1.34.0"],
])("from %s to %s, filled-in values stay and the others change", ([from, to]) => {
  const server = (zone, host, v) => ({ certSANs: [host], extraArgs: flags({ v, zone }) });
  const stored = documentOf(server("zone-a", "node-1", "1"), from);
  const wanted = documentOf(server("{{ v1.availability_zone }}", "{{ local_hostname }}", "2"), to);
  expect(update(stored, wanted)).toEqual({ ...documentOf(server("zone-a", "node-1", "2"), to), unfilled: [] });
});

test("a placeholder that no machine has filled in is reported, and not stored", () => {
  const stored = documentOf({ extraArgs: flags({ v: "1", edited: "a=zone-a" }) });
  const extraArgs = flags({ v: "2", added: "{{ x }}", edited: "b={{ v1.availability_zone }}" });
  const { apiServer, unfilled } = update(stored, documentOf({ certSANs: ["{{ y }}"], extraArgs }));
  expect(apiServer).toEqual({ certSANs: [], extraArgs: flags({ v: "2", edited: "a=zone-a" }) });
  expect(unfilled).toEqual([
    "apiServer.certSANs",
    "apiServer.extraArgs.added.value",
    "apiServer.extraArgs.edited.value",
  ]);
});

test("with Ignition, braces are only text", () => {
  const wanted = documentOf({ extraArgs: flags({ format: "{{ .name }}" }) });
  expect(update(documentOf({}), wanted, { format: "ignition" })).toEqual({ ...wanted, unfilled: [] });
});

test("kubeadm's stored configuration keeps what init settled and what the first machine filled in", () => {
  const stored = {
    apiVersion: "v4",
    networking: { serviceSubnet: "10.96.0.0/12" },
    apiServer: { certSANs: ["node-1"] },
    scheduler: { x: 1 },
    kubernetesVersion: "v1.33.0",
  };
  const wanted = { apiVersion: "v4", apiServer: { certSANs: ["{{ local_hostname }}"] }, kubernetesVersion: "v1.34.0" };
  expect(parse(updatedConfiguration(JSON.stringify(stored), wanted))).toEqual({
    ...stored,
    scheduler: undefined,
    kubernetesVersion: "v1.34.0",
  });
});
