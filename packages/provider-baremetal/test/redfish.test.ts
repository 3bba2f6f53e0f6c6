import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Cluster, conditionOf, Machine, Node, runDoctor, Secret } from "@ironherd/core";
import { BareMetalHost, Metal3MachineTemplate } from "@ironherd/provider-baremetal";
import { describe, expect, test } from "vitest";
import { scratchFolder } from "../../core/test/support/fleet.ts";
import { capi, cluster, hostAt, hostsOf, INFRA, ISO, LIVE, machine, metal3, pool, PXE } from "./support/objects.ts";
import { newSite, redfish, SERVING } from "./support/site.ts";

const DIALECTS = {
  "DMTF's layout": {},
  "opaque paths, pages, ETags and tasks": { opaquePaths: true, pageSize: 1, etags: "required", tasks: true },
  "ForceOn in an ActionInfo, media under the system": {
    resetTypes: ["ForceOn", "ForceOff"],
    actionInfo: true,
    mediaOnSystem: true,
    drives: [["CD"], ["DVD"]],
  },
  "only a power button, no sessions, media by PATCH": {
    resetTypes: ["PushPowerButton"],
    noSessions: true,
    mediaByPatch: true,
    etags: "strong",
  },
};

test.for(Object.keys(DIALECTS))("a host is registered, booted, linked and released: %s", async (name) => {
  const [site, lab] = [await newSite({ env: SERVING }), await redfish(DIALECTS[name])];
  const [server] = lab.servers;
  server.power = "On";
  // No system is named, so that is discovered too.
  await site.apply(...cluster(), ...hostAt("node0", `redfish-virtualmedia+${lab.url}`, lab), ...machine("one"));
  const [{ spec }] = await site.settled("provisioned");
  expect(spec.providerID).toBe("metal3://default/node0/one");
  const drive = expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/[\da-f]{48}\/config-drive\.(iso|img)$/);
  expect(server.boots).toEqual([{ from: "Cd", mode: "UEFI", images: [ISO, drive] }]);
  const host = await site.host("node0");
  expect(host.status).toMatchObject({
    poweredOn: true,
    provisioning: { state: "provisioned" },
    hardware: { cpu: { count: 32, arch: "x86_64" }, ramMebibytes: 131_072, nics: [{ mac: server.mac.toLowerCase() }] },
  });
  expect(conditionOf(host, "DiskImageWritten").message).toContain("writes no disk image");

  await site.register("anything", { labels: { "metal3.io/uuid": host.metadata.uid } });
  await site.settled();
  await expect.poll(() => server.drives.map(({ image }) => image)).toEqual([ISO, undefined]);
  expect(server.override.BootSourceOverrideEnabled).toBe("Continuous");

  await site.delete(Machine, "one");
  await site.gone(Machine, "one");
  expect(server).toMatchObject({ power: "Off", override: { BootSourceOverrideEnabled: "Disabled" } });
  expect([server.boots.length, server.drives[0].image]).toEqual([1, undefined]);
  await site.quiet();
  const { metadata, spec: after, status } = await site.host("node0");
  expect(after).toEqual({ bmc: host.spec.bmc, online: false });
  expect([metadata.finalizers ?? [], metadata.labels ?? {}, status.provisioning.state]).toEqual([[], {}, "available"]);
  expect(Object.keys(metadata.annotations).filter((key) => /claim|boot|holds/.test(key))).toEqual([]);
  expect((await site.list(Secret)).map((one) => one.metadata.name).sort()).toEqual(["demo-bootstrap", "node0-bmc"]);
  await expect.poll(() => lab.sessions.size).toBe(0);
  expect(site.errors).toEqual([]);
});

test("an installer runs once, from an ISO or the network, and a disk image is left to the site", async () => {
  const [site, lab] = [await newSite(), await redfish({ systems: 3 })];
  const on = (index, spec) => machine(`m${index}`, { ...spec, hostSelector: { matchLabels: { at: `node${index}` } } });
  const hosts = lab.servers.flatMap((server) =>
    hostAt(server.id, lab.addressOf(server), lab, {
      metadata: { labels: { at: server.id } },
      spec: { bootMode: "legacy" },
    }),
  );
  const image = { url: "http://images.invalid/node.qcow2", diskFormat: "qcow2" };
  await site.apply(...cluster(), ...hosts, ...on(0, { ...LIVE, ...PXE }), ...on(1, PXE), ...on(2, { image }));
  await site.settled("provisioned");
  expect(lab.servers.map(({ boots }) => boots)).toMatchObject([
    [{ from: "Cd", mode: "Legacy", images: [ISO, undefined] }],
    [{ from: "Pxe", images: [undefined, undefined] }],
    [{ from: "Pxe" }],
  ]);
  expect(lab.servers.map(({ override }) => override.BootSourceOverrideEnabled)).toEqual(Array(3).fill("Disabled"));
  expect(await site.condition(BareMetalHost, "node2", "DiskImageWritten")).toMatchObject({
    status: "False",
    reason: "LeftToNetworkInstaller",
  });
  await site.register("node0");
  await expect.poll(() => lab.servers[0].drives[0].image).toBeUndefined();
});

test("a manager that is replaced after every change to the BMC boots the host once", async () => {
  const [site, lab] = [await newSite({ env: SERVING }), await redfish()];
  lab.servers[0].power = "On";
  await site.apply(...cluster(), ...hostsOf(lab), ...machine("one"));
  const seen = new Set();
  const news = () => `${lab.changes.at(-1)?.path} ${lab.servers[0].power}`;
  for (let booted = false; !booted;) {
    seen.add(news());
    const manager = site.manage();
    // The reply to the call after a new change is lost with the manager.
    lab.intercept = () => !seen.has(news());
    await expect
      .poll(async () => (booted = (await site.stateOf("node0")) === "provisioned") || !seen.has(news()))
      .toBe(true);
    await manager.stop();
  }
  expect(seen.size).toBeGreaterThan(4);
  expect(lab.servers[0].boots).toMatchObject([{ from: "Cd", images: [ISO, expect.any(String)] }]);
});

describe("a BMC that fails", () => {
  test("holds up no other, and each says why without a secret", async () => {
    const site = await newSite();
    const [good, silent, dead, huge, echo, locked] = await Promise.all(Array.from({ length: 6 }, () => redfish()));
    silent.intercept = () => true;
    await dead.stop();
    huge.intercept = (_, response) => Boolean(response.end(`{"Systems":"${"x".repeat(2 ** 21)}"}`));
    echo.intercept = ({ method }, response) =>
      method === "POST" &&
      Boolean(response.writeHead(400).end(JSON.stringify({ error: { message: `bad ${echo.password}` } })));
    const at = (name, lab, credentials = lab) => hostAt(name, lab.addressOf(lab.servers[0]), credentials);
    await site.apply(
      ...cluster(),
      ...Array.from({ length: 20 }, (_, index) =>
        hostAt(`a-silent-${index}`, `redfish+${silent.url}/${index}`, silent),
      ).flat(),
      ...Object.entries({ dead, huge, echo, good }).flatMap(([name, lab]) => at(name, lab)),
      ...at("locked", locked, { username: "admin", password: "not-the-password" }),
      ...machine("one"),
    );
    expect((await site.settled("provisioned"))[0].spec.providerID).toBe("metal3://default/good/one");
    expect(await site.errorOf("a-silent-0")).toBe("");
    await expect
      .poll(() => Promise.all(["dead", "huge", "echo", "locked"].map(site.errorOf)))
      .toEqual(
        [
          /does not answer: .*ECONNREFUSED/,
          /a reply of more than/,
          /answered 400 .*: bad \[\.\.\.\]/,
          /refuses the username or password/,
        ].map((text) => expect.stringMatching(text)),
      );
    expect((await site.host("locked")).status).toMatchObject({ errorType: "registration error", errorCount: 1 });

    await site.patch(Secret, "locked-bmc", { stringData: { password: locked.password } });
    await expect
      .poll(async () => (await site.host("locked")).status)
      .toMatchObject({ operationalStatus: "OK", errorCount: 0 });
    const said = await site.everythingSaid();
    for (const { password } of [good, silent, dead, huge, echo, locked, { password: "not-the-password" }])
      expect(said).not.toContain(password);
  });

  test("cannot send the credentials to another address", async () => {
    const [site, lab, other] = [await newSite(), await redfish(), await redfish()];
    lab.intercept = ({ method }, response) =>
      method === "POST" &&
      Boolean(response.writeHead(307, { Location: `${other.url}/redfish/v1/SessionService/Sessions` }).end());
    await site.apply(...hostsOf(lab));
    site.manage();
    await expect.poll(() => site.errorOf("node0")).toContain("answered 307");
    expect(other.calls).toEqual([]);
  });

  test("in a task, or for want of a drive, is not taken for a boot", async () => {
    const site = await newSite();
    const [failing, driveless] = [await redfish({ tasks: true }), await redfish({ drives: [] })];
    failing.servers[0].insert = () => {
      throw new Error(`cannot reach ${ISO}`);
    };
    const at = (name, lab) => hostAt(name, lab.addressOf(lab.servers[0]), lab);
    await site.apply(...cluster(), ...at("failing", failing), ...at("driveless", driveless), ...pool(2));
    site.manage();
    await expect.poll(() => site.errorOf("failing")).toMatch(/failed POST .*InsertMedia: cannot reach <URL>/);
    await expect.poll(() => site.errorOf("driveless")).toContain("no virtual CD drive");
    await expect.poll(async () => JSON.stringify(await site.machines())).toContain("no virtual CD drive");
    expect([failing, driveless].flatMap(({ servers }) => servers[0].boots)).toEqual([]);
  });

  test("keeps its machine, with a reason, until the host is detached", async () => {
    const [site, lab] = [await newSite({ speed: 50 }), await redfish()];
    await site.apply(...cluster(), ...hostsOf(lab), ...machine("one"));
    await site.settled("provisioned");
    await lab.stop();
    await site.delete(Machine, "one");
    await expect.poll(() => site.whyNot("one")).toMatch(/node0 has not been turned off: .*does not answer.*detached/);
    await site.annotate(BareMetalHost, "node0", { "baremetalhost.metal3.io/detached": "" });
    await site.gone(Machine, "one");
    expect((await site.host("node0")).spec.consumerRef).toBeUndefined();
  });
});

test("a private CA is trusted from the Secret, and doctor checks each BMC without changing it", async () => {
  const folder = scratchFolder();
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=bmc";
  execFileSync("openssl", [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"], {
    cwd: folder,
    stdio: "pipe",
  });
  const [cert, key] = ["cert", "key"].map((name) => readFileSync(join(folder, name), "utf8"));
  const [site, lab] = [await newSite(), await redfish({ tls: { cert, key }, systems: 2 })];
  const address = lab.addressOf(lab.servers[0]).replace("+https", "");
  await site.apply(
    ...cluster(),
    ...pool(5),
    ...hostAt("a-trusted", address, lab, { keys: { "ca.crt": cert } }),
    ...hostAt("b-untrusted", address, lab),
    ...hostAt("c-unchecked", address, lab, { bmc: { disableCertificateVerification: true } }),
    ...hostAt("d-which", `redfish+${lab.url}`, lab, { keys: { "ca.crt": cert } }),
  );
  const checks = [];
  await runDoctor(site, ({ subject, result, message }) => checks.push(`${result} ${subject}: ${message}`));
  expect(checks.slice(-6)).toEqual(
    [
      /^ok BMC of host default\/a-trusted: It answers, and the power is off/,
      /^failed .*b-untrusted: .*is not trusted: self.signed.*ca\.crt/,
      /^warning .*c-unchecked: .*not checked/,
      /^failed .*d-which: .*has 2 systems/,
      /^warning bootstrap data of hosts: .*not set/,
      /^failed hosts for Cluster default\/demo: 5 more needed, and 4/,
    ].map((text) => expect.stringMatching(text)),
  );
  expect([lab.changes, lab.sessions.size]).toEqual([[], 0]);
});

test("deleting everything at once still turns the host off, since its Secret is held", async () => {
  const [site, lab] = [await newSite(), await redfish()];
  await site.apply(...cluster(), ...hostsOf(lab), ...machine("one"));
  await site.settled("provisioned");
  await site.delete(Secret, "node0-bmc");
  await site.delete(BareMetalHost, "node0");
  await expect
    .poll(async () => (await site.condition(BareMetalHost, "node0", "Deleting"))?.message)
    .toContain("while one has it");
  expect(lab.servers[0].power).toBe("On");
  await site.delete(Cluster, "demo");
  for (const [type, name] of [
    [Cluster, "demo"],
    [BareMetalHost, "node0"],
    [Secret, "node0-bmc"],
  ])
    await site.gone(type, name);
  expect(lab.servers[0].power).toBe("Off");
});

test("applying a host's manifest again does not turn a claimed host off, and a spare follows it", async () => {
  const [site, lab] = [await newSite({ speed: 200 }), await redfish({ systems: 2 })];
  const hosts = hostsOf(lab, { spec: { online: false } });
  await site.apply(...cluster(), ...hosts.slice(0, 2), ...machine("one"));
  await site.settled("provisioned");
  // The spare ignores the request to shut down, so its power has to be cut.
  Object.assign(lab.servers[1], { power: "On", hung: true });
  await site.apply(...hosts);
  await expect.poll(() => lab.servers[1].power).toBe("Off");
  expect([lab.servers[0].power, lab.servers[0].boots.length, (await site.host("node0")).spec.online]).toEqual([
    "On",
    1,
    true,
  ]);
});

test("a template offers the least that its hosts have, and follows them", async () => {
  const [site, lab] = [await newSite(), await redfish({ systems: 2 })];
  lab.servers[1].cpus = 8;
  const hosts = hostsOf(lab);
  await site.apply(...cluster(), ...hosts.slice(0, 2), ...pool(0));
  site.manage();
  const offered = async () => (await site.get(Metal3MachineTemplate, "pool")).status;
  const nodeInfo = { architecture: "amd64", operatingSystem: "linux" };
  await expect.poll(offered).toEqual({ capacity: { cpu: "32", memory: "131072Mi" }, nodeInfo });
  await site.apply(...hosts);
  await expect.poll(offered).toEqual({ capacity: { cpu: "8", memory: "131072Mi" }, nodeInfo });
});

test("an unhealthy Machine gets a power cycle, and is replaced only when that does not help", async () => {
  const [site, lab] = [await newSite({ speed: 50 }), await redfish()];
  const [server] = lab.servers;
  const templateRef = { apiVersion: `${INFRA}/v1beta2`, kind: "Metal3RemediationTemplate", name: "reboot" };
  const repair = (timeoutSeconds) =>
    metal3(templateRef.kind, "reboot", {
      template: { spec: { strategy: { type: "Reboot", retryLimit: 2, timeoutSeconds } } },
    });
  const checks = {
    nodeStartupTimeoutSeconds: 0,
    unhealthyNodeConditions: [{ type: "Ready", status: "False", timeoutSeconds: 0 }],
  };
  const check = capi("MachineHealthCheck", "check", {
    clusterName: "demo",
    selector: {},
    checks,
    remediation: { templateRef },
  });
  await site.apply(...cluster(), ...hostsOf(lab), ...pool(1, PXE), repair(100_000), check);
  await site.register("node0");
  const [first] = await site.settled();
  const setReady = (status) =>
    site.nodes.patch(
      Node,
      { name: "node0" },
      { status: { conditions: [{ type: "Ready", status }] } },
      { subresource: "status" },
    );

  server.hung = true;
  await setReady("False");
  await expect.poll(() => server.boots.map(({ from }) => from)).toEqual(["Pxe", "Hdd"]);
  await setReady("True");
  expect((await site.settled()).map(({ metadata }) => metadata.uid)).toEqual([first.metadata.uid]);

  lab.intercept = (_, response) => Boolean(response.writeHead(503).end());
  const pendingReboot = async () => (await site.host("node0")).metadata.annotations["reboot.metal3.io"];
  await setReady("False");
  await expect.poll(pendingReboot).toBeDefined();
  await setReady("True");
  await expect.poll(pendingReboot).toBeUndefined();
  lab.intercept = undefined;

  site.logged.length = 0;
  await site.apply(repair(20));
  await site.quiet();
  await setReady("False");
  await site.gone(Machine, first.metadata.name);
  expect(site.logged.filter((line) => line.includes("Power-cycling"))).toHaveLength(2);
  await expect.poll(() => server.boots.filter(({ from }) => from === "Pxe")).toHaveLength(2);
});
