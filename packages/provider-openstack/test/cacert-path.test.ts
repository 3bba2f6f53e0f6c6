import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { prepareManifests, systemClock } from "@ironherd/core";
import openstack from "@ironherd/provider-openstack";
import { startFakeOpenStack } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { INFRA, newFleet, scratchFolder, sourceOf } from "../../core/test/support/fleet.ts";
import { clients } from "../src/client/client.ts";
import { parseCloudsYaml } from "../src/client/clouds-yaml.ts";

async function signIn(cacert, options?) {
  const fake = await startFakeOpenStack(options);
  onTestFinished(() => fake.stop());
  const warnings = [];
  const open = clients({ env: {}, clock: systemClock, log: { warn: (_, message) => warnings.push(message) } });
  const client = open(parseCloudsYaml(Buffer.from(fake.cloudsYaml({}, { cacert })), "lab"));
  await client.token(new AbortController().signal);
  return warnings;
}

test("a cacert path does not keep an endpoint that needs none from being used", async () => {
  expect(await signIn("/no/such/ca.pem")).toEqual([expect.stringContaining("the Secret's key cacert")]);
});

test("the file is not read, and a failed verification names the remedy", async () => {
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=lab -addext subjectAltName=IP:127.0.0.1";
  const pem = execFileSync("openssl", request.split(" "), { encoding: "utf8", stdio: "pipe" });
  const path = join(scratchFolder(), "ca.pem");
  writeFileSync(path, pem);
  await expect(signIn(path, { tls: { cert: pem, key: pem } })).rejects.toThrow(/self-signed.*the Secret's key cacert/);
});

test.for([
  [undefined, [expect.stringMatching(/spec.identityRef .*the Secret's key cacert/)]],
  ["-----BEGIN CERTIFICATE-----", []],
])("up and plan warn of it, unless the Secret has the key: %#", async ([cacert, expected]) => {
  const auth = { auth_url: "https://keystone.invalid", username: "me", password: "x" };
  const file = JSON.stringify({ clouds: { lab: { auth, cacert: "/etc/ca.pem" } } });
  const objects = [
    { apiVersion: "v1", kind: "Secret", metadata: { name: "os" }, stringData: { "clouds.yaml": file, cacert } },
    {
      apiVersion: `${INFRA}/v1beta2`,
      kind: "OpenStackCluster",
      metadata: { name: "demo" },
      spec: { identityRef: { name: "os", cloudName: "lab" }, managedSubnets: [{ cidr: "10.6.0.0/24" }] },
    },
  ];
  const { warnings } = await prepareManifests([sourceOf(objects)], await newFleet({ providers: [openstack] }));
  expect(warnings.map(({ message }) => message)).toEqual(expected);
});
