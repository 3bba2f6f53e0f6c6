// Each vendor's firmware as the simulator has it. The tests assert what the server booted.

import { Machine } from "@ironherd/core";
import { BareMetalHost } from "@ironherd/provider-baremetal";
import { describe, expect, test } from "vitest";
import { underIntermediate } from "../../../tools/test/support/openstack-certificates.ts";
import { fastClock } from "../../core/test/support/fleet.ts";
import { parseBmcAddress } from "../src/bmc/address.ts";
import { Redfish } from "../src/bmc/redfish/redfish.ts";
import { cluster, hostsOf, ISO, machine } from "./support/objects.ts";
import { newSite, redfish, SERVING } from "./support/site.ts";

const DATA = "http://manager.invalid/token/config-drive";
const LIVE = { iso: ISO, configDrive: DATA, once: false, uefi: true };

/** One session, which no reconcile repeats. */
async function session(lab, work, authority?) {
  const bmc = await Redfish.open({
    address: parseBmcAddress(lab.addressOf(lab.servers[0])),
    credentials: { ...lab, authority },
    verify: true,
    clock: fastClock(1_000),
    signal: new AbortController().signal,
  });
  return work(bmc).finally(() => bmc.close());
}

async function boot(lab, what) {
  if (lab.servers[0].power === "On") await session(lab, (bmc) => bmc.setPower("off"));
  await session(lab, async (bmc) => (await bmc.prepareBoot(what), bmc.setPower("on")));
  return lab.servers[0].boots.at(-1);
}

const USUAL = [ISO, `${DATA}.img`];

test.for([
  [{ vendor: "Supermicro X12" }],
  [{ vendor: "Supermicro ARS-111GL-NHR" }],
  [{ vendor: "iDRAC 9, firmware 5" }],
  [{ vendor: "iDRAC 9, firmware 7", mediaOnSystem: true }],
  [{ vendor: "iDRAC 10", mediaOnSystem: true, tasks: true }, [`${DATA}.iso`, ISO]],
  [{ vendor: "iLO, not ready" }],
  [{ vendor: "iLO, in its self-test" }],
  [{ vendor: "AMI" }],
  [{ vendor: "ASRock Rack" }],
  [{ vendor: "Nokia", etags: "required" }],
  [{ vendor: "NVIDIA DGX" }],
  [{ vendor: "Lenovo SD530", mediaByPatch: true }],
  [{ vendor: "Cisco" }, [undefined, undefined, undefined, ...USUAL]],
  [{ vendor: "no continuous override" }],
  [{ vendor: "no unchanged override" }],
  [{ etags: "refused" }],
  [{ etags: "uncompressed" }],
])(
  "%j boots the ISO for one claim after another, then the network, then its disk",
  async ([options, images = USUAL]) => {
    const lab = await redfish(options);
    const [server] = lab.servers;
    const fromIso = { from: "Cd", mode: "UEFI", images };
    expect(await boot(lab, LIVE)).toEqual(fromIso);
    // As after a crash between the preparation and the start.
    expect(await boot(lab, LIVE)).toEqual(fromIso);
    await session(lab, (bmc) => bmc.ejectData(ISO));
    expect(server.drives.map(({ image }) => image)).toEqual(images.map((image) => (image === ISO ? ISO : undefined)));

    await session(lab, (bmc) => bmc.vacate());
    expect(await boot(lab, LIVE)).toEqual(fromIso);
    await session(lab, (bmc) => bmc.vacate());
    expect(await boot(lab, { once: true, uefi: false })).toMatchObject({ from: "Pxe", mode: "Legacy" });
    server.reset("ForceRestart");
    expect(server.boots.at(-1)).toEqual({ from: "Hdd", mode: "Legacy", images: images.map(() => undefined) });
  },
);

test("an iDRAC that cannot be told to boot virtual media is refused by name", async () => {
  const lab = await redfish({ vendor: "iDRAC without the import action" });
  await expect(boot(lab, LIVE)).rejects.toMatchObject({
    reason: "InvalidSpec",
    message: expect.stringMatching(/iDRAC with firmware 2\.40.*ImportSystemConfiguration/),
  });
  expect(lab.servers[0].boots).toEqual([]);
});

describe("a drive that answers 400", () => {
  const refusing = (path) => (call, response) =>
    call.path.includes(path) && call.method === "POST" && Boolean(response.writeHead(400).end());

  test("is not passed over while it holds another image, which would be booted", async () => {
    const lab = await redfish({ drives: [["CD"], ["CD"], ["CD"]] });
    lab.servers[0].drives[0].image = "http://images.invalid/old.iso";
    lab.intercept = refusing("CD1");
    await expect(boot(lab, LIVE)).rejects.toThrow("answered 400");
  });

  test("to the config drive keeps the host from booting without its data", async () => {
    const lab = await redfish();
    lab.intercept = refusing("USBStick2");
    await expect(boot(lab, LIVE)).rejects.toThrow("answered 400");
  });
});

test("a read is repeated after a server error, a few times, and a change of power is not", async () => {
  const lab = await redfish();
  const failing = (method, times) => (call, response) =>
    call.method === method && call.path.includes("node0") && times-- > 0 && Boolean(response.writeHead(503).end());
  lab.intercept = failing("GET", 2);
  expect(await session(lab, (bmc) => bmc.power())).toBe("off");
  lab.intercept = failing("GET", Infinity);
  await expect(session(lab, (bmc) => bmc.power())).rejects.toThrow("answered 503");
  lab.intercept = failing("POST", 1);
  await expect(session(lab, (bmc) => bmc.setPower("on"))).rejects.toThrow("answered 503");
});

test("an intermediate CA is trusted from the Secret, and its sibling is not", async () => {
  const { tls, issuer, sibling } = underIntermediate();
  const lab = await redfish({ tls });
  expect(await session(lab, (bmc) => bmc.power(), issuer)).toBe("off");
  await expect(session(lab, (bmc) => bmc.power(), sibling)).rejects.toThrow("is not trusted");
});

test("a host on a live ISO comes back to it from a power cycle, though its BMC has no continuous override", async () => {
  const [site, lab] = [await newSite({ env: SERVING }), await redfish({ vendor: "no continuous override" })];
  const [server] = lab.servers;
  await site.apply(...cluster(), ...hostsOf(lab), ...machine("one"));
  await site.settled("provisioned");
  await site.annotate(BareMetalHost, "node0", { "reboot.metal3.io": "" });
  await expect.poll(() => server.boots.length).toBe(2);
  expect(server.boots.map(({ from }) => from)).toEqual(["Cd", "Cd"]);
  await site.delete(Machine, "one");
  await site.gone(Machine, "one");
  expect(server.override.BootSourceOverrideEnabled).toBe("Disabled");
});
