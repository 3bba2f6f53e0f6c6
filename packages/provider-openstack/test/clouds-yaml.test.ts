import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { parseCloudsYaml } from "../src/client/clouds-yaml.ts";

const PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";
const read = (text, cacert?) => parseCloudsYaml(Buffer.from(text), "one", cacert && Buffer.from(cacert));
const cloud = (auth, more = "") =>
  `clouds:\n  one:\n    auth:\n      auth_url: https://keystone.test\n      ${auth.join("\n      ")}\n    ${more}\n`;
const USER = ["username: me", "password: hunter2"];

test("Horizon's file, once it has a password", () => {
  const auth = ['username: "me"', "project_id: 0123456789", 'project_name: "web"', 'user_domain_name: "Default"'];
  const more = 'region_name: "RegionOne"\n    interface: "public"\n    identity_api_version: 3';
  expect(() => read(cloud(auth, more))).toThrow("has no auth.password");
  expect(read(cloud([...auth, "password: x"], more))).toEqual({
    authURL: "https://keystone.test/v3",
    auth: {
      method: "password",
      user: { name: "me", domain: { name: "Default" } },
      password: "x",
      project: { id: "0123456789" },
    },
    region: "RegionOne",
    interface: "public",
    verify: true,
    endpoints: {},
  });
});

test.for(["0123", "1e5", "0x1F", "1_000", "12345678901234567890", "no", "1.10", "2030-01-01"])(
  "the bare password %s is text",
  (password) => {
    expect(read(cloud(["username: me", `password: ${password}`])).auth.password).toBe(password);
  },
);

test.for([
  ["verify: false", { verify: false }],
  ["verify: False\n    cacert: /etc/ssl/ca.pem", { verify: false, cacert: undefined }],
  ["endpoint_type: internalURL", { interface: "internal" }],
  ["regions: [{ name: A }, B]", { region: "A" }],
  ["region_name: ~\n    cacert: null\n    key:", { region: undefined }],
  [
    "block_storage_endpoint_override: http://cinder.test/v3/",
    { endpoints: { "block-storage": "http://cinder.test/v3" } },
  ],
])("%s", ([line, expected]) => expect(read(cloud(USER, line))).toMatchObject(expected));

test("the Secret's cacert stands in for a path, and an empty one is none", () => {
  expect([read(cloud(USER, "cacert: /etc/ssl/ca.pem"), PEM).cacert, read(cloud(USER), "\n").cacert]).toEqual([
    PEM,
    undefined,
  ]);
});

test.for([
  [cloud(USER, "cert: /etc/ssl/me.pem"), "names a file as cert"],
  [cloud(USER, "key: /etc/ssl/me.key"), "names a file as key"],
  [cloud(USER, "auth_type: v3oidcpassword"), "auth_type v3oidcpassword"],
  [cloud(USER).replace("https://", "file://"), "http or https"],
  [cloud(USER).replace("one:", "two:"), "no cloud called one; it has: two"],
  [cloud(["username: me", "password: *hunter2"]), "in quotes"],
  [cloud(["username: me", "password: !hunter2"]), "line 6"],
  [cloud(["username: me", "password: [hunter2]"]), "needs text as password"],
  [cloud(["username: me", 'password: "hunter2']), "not valid YAML"],
  [
    Array.from({ length: 30 }, (_, n) => `a${n}: &a${n} {<<: [${n ? `*a${n - 1}, *a${n - 1}` : ""}]}`).join("\n"),
    "1000 times",
  ],
  [cloud(USER, `more: [${"a,".repeat(150_000)}]`), "more than 300000 YAML tokens"],
  [Buffer.from(cloud(["username: me", "password: hunter2\u00e9"]), "latin1"), "save it as UTF-8"],
  ["", "it has: none"],
])("a refusal names its cause and quotes no secret: %#", ([text, cause]) => {
  expect(() => read(text)).toThrow(cause);
  expect(() => read(text)).not.toThrow("hunter2");
});

test("however it is written and saved, it means the same", () => {
  const word = fc.string({ unit: "grapheme", minLength: 1, maxLength: 12 });
  const styles = [
    (one) => stringify({ clouds: { other: {}, one } }),
    (one) => JSON.stringify({ clouds: { one } }, null, "\t"),
    (one) => `---\n# by hand\nbase: &base ${JSON.stringify(one)}\nclouds:\n  one:\n    <<: *base\n    region_name:\n`,
  ];
  const encodings = [
    (text) => Buffer.from(text),
    (text) => Buffer.from(`\uFEFF${text}`),
    (text) => Buffer.from(`\uFEFF${text}`, "utf16le"),
    (text) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
  ];
  const choices = [
    fc.constantFrom(...styles),
    fc.constantFrom(...encodings),
    fc.constantFrom("\n", "\r\n"),
    fc.constantFrom("", "/", "/v3", "/v3/", "/v2.0"),
  ];
  const property = fc.property(word, word, ...choices, (username, password, style, encode, newline, tail) => {
    const one = {
      auth: {
        auth_url: `https://cloud.test:5000/identity${tail}`,
        username,
        password,
        project_name: "p",
        domain_id: "d",
      },
    };
    expect(parseCloudsYaml(encode(style(one).replaceAll("\n", newline)), "one")).toMatchObject({
      authURL: "https://cloud.test:5000/identity/v3",
      auth: { user: { name: username, domain: { id: "d" } }, password, project: { name: "p", domain: { id: "d" } } },
    });
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});
