import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { Machine, Secret } from "@ironherd/core";
import { BareMetalHost } from "@ironherd/provider-baremetal";
import { needs, startIpmi } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { scratchFolder } from "../../core/test/support/fleet.ts";
import { parseBmcAddress } from "../src/bmc/address.ts";
import { Ipmi } from "../src/bmc/ipmi.ts";
import { cluster, hostAt, machine, PXE } from "./support/objects.ts";
import { newSite } from "./support/site.ts";

async function ipmi() {
  const lab = await startIpmi();
  onTestFinished(() => lab.stop());
  return lab;
}

/** A site whose ipmitool is the real one, behind a script that notes each command line. */
async function siteWithIpmitool({ programs }) {
  const folder = scratchFolder();
  const [script, log] = [join(folder, "ipmitool"), join(folder, "log")];
  writeFileSync(log, "");
  writeFileSync(script, `#!/bin/sh\necho "$*" >>'${log}'\nexec '${programs}/ipmitool' "$@"\n`, { mode: 0o755 });
  const site = await newSite({ env: { PATH: `${folder}${delimiter}${process.env.PATH}` } });
  return { ...site, commands: () => readFileSync(log, "utf8").split("\n").filter(Boolean) };
}

needs("bmc")("a BMC that speaks real IPMI", () => {
  test("boots its host from the network, cycles it and turns it off, with no data address", async () => {
    const lab = await ipmi();
    const site = await siteWithIpmitool(lab);
    await site.apply(...cluster(), ...hostAt("a", lab.address, lab), ...machine("iso"));
    const manager = site.manage();
    await expect.poll(() => site.whyNot("iso")).toContain("1 on IPMI, which cannot mount an ISO");
    await site.apply(...machine("one", PXE));
    await site.delete(Machine, "iso");
    await site.register("a");
    expect((await site.settled())[0].spec.providerID).toBe("metal3://default/a/one");
    const booting = await lab.events();
    // The boot device is set again if the host's object changes at that moment.
    expect(booting.join()).toMatch(/^(boot pxe,)+power 1$/);

    await manager.stop();
    site.manage();
    await site.annotate(BareMetalHost, "a", { "reboot.metal3.io": "" });
    await expect.poll(async () => (await lab.events()).slice(booting.length)).toEqual(["shutdown 1", "power 1"]);
    await site.delete(Machine, "one");
    await site.gone(Machine, "one");
    expect([await lab.isOn(), (await lab.events()).slice(booting.length + 2)]).toEqual([false, ["power 0"]]);

    const [first, ...later] = site.commands().map((line) => /-C (\d+)/.exec(line)[1]);
    expect([first, ...new Set(later)]).toEqual(["17", "3"]);
    expect(site.commands()).toContainEqual(expect.stringMatching(/bootdev pxe options=efiboot$/));
    expect(site.commands().join() + (await site.everythingSaid())).not.toContain(lab.password);
  });

  test("is only asked for its power in a dry run", async () => {
    const lab = await ipmi();
    const site = await siteWithIpmitool(lab);
    await site.apply(...cluster(), ...hostAt("a", lab.address, lab), ...machine("one", PXE));
    const writes = site.dryRun();
    await expect
      .poll(() => [...writes])
      .toEqual([
        "chassis bootdev host default/a: bootdev pxe options=efiboot",
        "chassis power host default/a: power on",
      ]);
    expect(new Set(site.commands().map((line) => line.split("chassis ")[1]))).toEqual(new Set(["power status"]));
    expect(await lab.events()).toEqual([]);
  });

  test("with a wrong password, dead or failing, says which, and recovers", async () => {
    const [locked, dead, failing, other] = await Promise.all([ipmi(), ipmi(), ipmi(), ipmi()]);
    const site = await siteWithIpmitool(locked);
    await Promise.all([dead.stop(), failing.setFailing(true)]);
    await site.apply(
      ...hostAt("locked", locked.address, { ...locked, password: "wrong" }),
      ...hostAt("dead", dead.address.replace("ipmi://", ""), dead),
      ...hostAt("failing", failing.address, failing, { spec: { online: true } }),
      ...hostAt("option", other.address, { ...locked, username: "-f/dev/null" }),
    );
    site.manage();
    await expect
      .poll(() => Promise.all(["locked", "dead", "failing", "option"].map(site.errorOf)))
      .toEqual(
        [/refuses the username or password/, /does not answer/, /Power Status failed/, /does not begin with "-"/].map(
          (text) => expect.stringMatching(text),
        ),
      );
    expect((await site.host("locked")).status.errorCount).toBe(1);
    expect(site.commands().join()).not.toContain("/dev/null");

    await site.patch(Secret, "locked-bmc", { stringData: { password: `${locked.password}\n` } });
    await failing.setFailing(false);
    await expect.poll(() => Promise.all([site.stateOf("locked"), failing.isOn()])).toEqual(["available", true]);
  });
});

test("a manager without ipmitool says so", async () => {
  const site = await newSite({ env: { PATH: scratchFolder() } });
  await site.apply(...hostAt("a", "ipmi://127.0.0.1:9", { username: "admin", password: "secret" }));
  site.manage();
  await expect.poll(() => site.errorOf("a")).toBe("IPMI needs the program ipmitool on the manager's PATH");
});

// The lines are ipmitool's, from its lanplus interface.
test.for([
  ["> Error: no response from RAKP 1 message", "Transient", "does not answer"],
  ["> Error: no response from RAKP 3 message", "Transient", "does not answer"],
  ["Error: Received an Unexpected RAKP 2 message", "Transient", "does not answer"],
  ["Error: Received an Unexpected Open Session Response", "Transient", "does not answer"],
  ["RAKP 2 message indicates an error : inactive session ID", "Transient", "does not answer"],
  ["RAKP 2 message indicates an error : insufficient resources for session", "Transient", "has no free session"],
  ["Error in open session response message : insufficient resources for session", "Transient", "has no free session"],
  ["> RAKP 2 HMAC is invalid", "Unauthorized", "refuses the username"],
  ["RAKP 2 message indicates an error : unauthorized name", "Unauthorized", "refuses the username"],
  ["RAKP 2 message indicates an error : unauthorized role requested", "Unauthorized", "refuses the username"],
])("after %j, the cause is named and no weaker cipher suite is tried", async ([line, reason, words]) => {
  const path = scratchFolder();
  const stderr = `${line}\nError: Unable to establish IPMI v2 / RMCP+ session`;
  const script = `#!/bin/sh\necho "$*" >>'${path}/log'\necho '${stderr}' >&2\nexit 1\n`;
  writeFileSync(join(path, "ipmitool"), script, { mode: 0o755 });
  const bmc = new Ipmi({
    address: parseBmcAddress("127.0.0.1:9"),
    credentials: { username: "a", password: "b" },
    path,
  });
  await expect(bmc.power()).rejects.toMatchObject({ reason, message: expect.stringContaining(words) });
  expect(readFileSync(join(path, "log"), "utf8")).toMatch(/^.*-C 17 .*-N 5 .*\n$/);
});
