import provider, { OpenStackCluster } from "@ironherd/provider-openstack";
import fc from "fast-check";
import { expect, test } from "vitest";
import { infra } from "../../../tools/test/support/openstack.ts";

const CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";

function render(cloud, { text = "", type = "Secret", cacert = "" } = {}) {
  const files = { "clouds.yaml": JSON.stringify({ clouds: { lab: cloud } }), cacert };
  const data = Object.fromEntries(Object.entries(files).map(([key, value]) => [key, btoa(value)]));
  const infraCluster = infra(OpenStackCluster.kind, "demo", { identityRef: { type, name: "c", cloudName: "lab" } });
  return provider.platform.cloud.config({ text, cluster: { infraCluster, secret: async () => ({ data }) } });
}

const auth_url = "https://keystone.invalid";
const BY_PASSWORD = { auth: { auth_url, username: "u", password: 'a"b\\c;#', project_name: "p" }, region_name: "One" };

test("cloud.conf is made from clouds.yaml, and only its copy in a Secret has the credentials", async () => {
  const own = "[LoadBalancer]\nenabled = false\n";
  const open = `[Global]\nauth-url = "${auth_url}/v3"\nregion = "One"\nos-endpoint-type = "public"\n`;
  const signIn = [
    'ca-file = "/etc/kubernetes/cloud-ca.crt"',
    'username = "u"',
    'user-domain-id = "default"',
    String.raw`password = "a\"b\\c;#"`,
    'tenant-name = "p"',
    'tenant-domain-id = "default"',
  ];
  expect(await render(BY_PASSWORD, { text: own, cacert: CERTIFICATE })).toEqual({
    text: `${open}\n${own}`,
    secretFiles: { "cloud.conf": `${open}${signIn.join("\n")}\n\n${own}`, "cloud-ca.crt": CERTIFICATE },
  });
  const { secretFiles } = await render({
    auth: { auth_url, application_credential_id: "id", application_credential_secret: "s" },
  });
  expect(secretFiles["cloud.conf"]).toMatch(/application-credential-id = "id"\napplication-credential-secret = "s"\n$/);
});

test("any password stays one quoted value of cloud.conf", async () => {
  const unit = fc.constantFrom('"', "\\", "\n", "n", ";", "#", "[Global]", " = ", "tls-insecure", "$&");
  for (const password of fc.sample(fc.string({ unit, minLength: 1 }), { seed: 1, numRuns: 200 })) {
    const { secretFiles } = await render({ ...BY_PASSWORD, auth: { ...BY_PASSWORD.auth, password } });
    // For these characters, the quoting of cloud.conf is JSON's.
    const lines = secretFiles["cloud.conf"].trim().split("\n").slice(1);
    const settings = lines
      .map((line) => /^([\w-]+) = (.*)$/.exec(line))
      .map(([, key, value]) => [key, JSON.parse(value)]);
    expect([settings.length, Object.fromEntries(settings).password]).toEqual([8, password]);
  }
});

test.each([
  [BY_PASSWORD, { text: "[Global]\n Password=x" }, 'has "Password", which every machine could read'],
  [BY_PASSWORD, { type: "ClusterIdentity" }, "identityRef must name a Secret of its own"],
  [{ auth: { auth_url, token: "t" } }, {}, "cannot use a token"],
])("a cloud config that would leak or not work is refused: %#", (cloud, options, message) =>
  expect(render(cloud, options)).rejects.toThrow(message),
);
