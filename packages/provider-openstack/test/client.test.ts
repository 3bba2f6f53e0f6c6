import { execFileSync } from "node:child_process";
import { inspect } from "node:util";
import { startFakeOpenStack } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { underIntermediate } from "../../../tools/test/support/openstack-certificates.ts";
import { fastClock } from "../../core/test/support/fleet.ts";
import { clients, OpenStackClient } from "../src/client/client.ts";
import { Cloud } from "../src/client/cloud.ts";
import { parseCloudsYaml } from "../src/client/clouds-yaml.ts";
import { Images, Networks, Servers } from "../src/client/resources.ts";
import { lookUp } from "../src/lookup.ts";

const SIGN_IN = /auth\/tokens$/;

async function setUp(options?) {
  const fake = await startFakeOpenStack(options);
  onTestFinished(() => fake.stop());
  const time = { skipped: 0 };
  const running = fastClock(5);
  const clock = { ...running, now: () => running.now() + time.skipped };
  const { signal } = new AbortController();
  const clientFor = (auth?, cloud?, cacert?) =>
    new OpenStackClient(parseCloudsYaml(Buffer.from(fake.cloudsYaml(auth, cloud)), "lab", cacert), { env: {}, clock });
  async function open(...settings) {
    const client = clientFor(...settings);
    return new Cloud(client, await client.token(signal), signal);
  }
  return { fake, time, open, clientFor, signal };
}

test("a token is shared, renewed before it expires, and once more when it is revoked", async () => {
  const { fake, time, open } = await setUp();
  const cloud = await open();
  const signInsAfterUse = async () => (
    await Promise.all([cloud.list(Networks), cloud.list(Images)]),
    fake.count(SIGN_IN)
  );
  expect(await signInsAfterUse()).toBe(1);
  time.skipped = 3_000_000;
  expect(await signInsAfterUse()).toBe(2);
  fake.tokens.clear();
  expect(await signInsAfterUse()).toBe(3);
  expect((await open({ password: undefined, token: [...fake.tokens.keys()][0] })).account).toBe(
    "project lab in RegionOne",
  );
});

test.for([
  ["sign-in", SIGN_IN, (cloud) => (cloud.client.cache.evict(() => true), cloud.list(Networks))],
  ["microversion", /v2\.1\/?$/, (cloud) => cloud.list(Servers)],
  ["look-up", /networks/, (cloud) => lookUp(cloud, Networks, { filter: { name: "public" } })],
])("a shared %s outlives its first caller, who stops waiting at once", async ([, request, ask]) => {
  const { fake, open } = await setUp();
  const cloud = await open();
  const [first, before] = [new AbortController(), fake.count(request)];
  let answer;
  fake.inject(request, (forward) => new Promise((resolve) => (answer = () => resolve(forward()))));
  const [impatient, patient] = [ask(cloud.until(first.signal)), ask(cloud).catch((error) => error)];
  await expect.poll(() => answer).toBeDefined();
  first.abort(new Error("no answer within 10 s"));
  await expect(impatient).rejects.toMatchObject({ reason: "Transient", message: expect.stringContaining("10 s") });
  answer();
  expect(await patient).not.toBeInstanceOf(Error);
  expect(fake.count(request)).toBe(before + 1);
});

test("a shared sign-in ends when the manager stops", async () => {
  const { fake, signal } = await setUp();
  const open = clients({ env: {}, clock: fastClock(1) });
  fake.inject(SIGN_IN, () => (open.close(), new Promise(() => {})));
  const client = open(parseCloudsYaml(Buffer.from(fake.cloudsYaml()), "lab"));
  await expect(client.token(signal)).rejects.toThrow("the manager is stopping");
});

test("a wrong password is tried once for a whole pool", async () => {
  const { fake, clientFor, signal } = await setUp();
  const client = clientFor({ password: "wrong" });
  for (let machine = 0; machine < 5; machine++)
    await expect(client.token(signal)).rejects.toMatchObject({ reason: "Unauthorized" });
  expect(fake.count(SIGN_IN)).toBe(1);
});

test("a region or interface that the catalog lacks is named", async () => {
  const { open } = await setUp();
  await expect(open({}, { region_name: "Mars" })).rejects.toThrow("the catalog has: RegionOne");
  await expect(open({}, { interface: "internal" })).rejects.toThrow("internal compute endpoint");
});

test("the microversion is the highest that both sides know", async () => {
  const { fake, open } = await setUp();
  const usedWith = async (offered) => {
    fake.state.settings.microversion = offered;
    await (await open()).list(Servers);
    return fake.calls.at(-1).headers["x-openstack-nova-api-version"];
  };
  expect([await usedWith("2.100"), await usedWith("2.53")]).toEqual(["2.60", "2.53"]);
  await expect(usedWith("2.38")).rejects.toThrow("needs 2.52");
});

test("reads are repeated and writes are not, and no error carries the request", async () => {
  const { fake, open } = await setUp();
  const cloud = await open();
  fake.inject(/^GET .*networks/, () => ({ status: 503 }));
  fake.inject(/networks/, () => {});
  expect(await cloud.list(Networks)).toHaveLength(1);
  fake.inject(/networks/, () => {});
  const error = await cloud.create(Networks, { name: "a-secret" }).catch((thrown) => thrown);
  expect([error.reason, fake.count(/^POST .*networks/)]).toEqual(["Transient", 1]);
  expect(inspect(error, { depth: null })).not.toMatch(new RegExp(`a-secret|${cloud.token.id}`));
});

test.for([
  ["a portal's page", { status: 200, body: "<h1>Welcome</h1>" }, "not OpenStack's"],
  ["a redirect", { status: 302, headers: { location: "/network/v2.0/subnets" } }, "HTTP 302"],
  ["pages without end", { status: 200, body: { networks: [{}], next: "?marker=1" } }, "do not end"],
  ["a huge reply", { status: 200, body: " ".repeat(17 * 2 ** 20) }, "maxContentLength"],
])("%s is no answer", async ([, answer, words]) => {
  const { fake, open } = await setUp();
  fake.inject(/networks/, () => answer, Infinity);
  await expect((await open()).list(Networks)).rejects.toMatchObject({
    reason: "Transient",
    message: expect.stringContaining(words),
  });
});

test("a call that hangs ends at its time-out", async () => {
  const { fake, open } = await setUp();
  const cloud = await open();
  const timers = [];
  cloud.client.host.clock.after = (_, fire) => (timers.push(fire), () => {});
  fake.inject(/networks/, () => (timers[0](), new Promise(() => {})));
  await expect(cloud.create(Networks, {})).rejects.toThrow("no answer within 60 s");
});

test("a private authority is trusted by cacert, or not checked with verify: false", async () => {
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=lab -addext subjectAltName=IP:127.0.0.1";
  const pem = execFileSync("openssl", request.split(" "), { encoding: "utf8", stdio: "pipe" });
  const { open } = await setUp({ tls: { cert: pem, key: pem } });
  await expect(open()).rejects.toThrow("self-signed certificate");
  for (const cloud of [await open({}, {}, Buffer.from(pem)), await open({}, { verify: false })])
    expect(await cloud.list(Networks)).toHaveLength(1);
});

test("an intermediate CA is trusted by cacert, and its sibling is not", async () => {
  const { tls, issuer, sibling } = underIntermediate();
  const { open } = await setUp({ tls });
  expect(await (await open({}, {}, Buffer.from(issuer))).list(Networks)).toHaveLength(1);
  await expect(open({}, {}, Buffer.from(sibling))).rejects.toThrow("the Secret's key cacert");
});
