import { needs, redfishtool, startRedfish, withSushy } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";

async function simulator(options) {
  const lab = await startRedfish(options);
  onTestFinished(() => lab.stop());
  return lab;
}

const BOOT_AN_ISO = `
system = root.get_system()
drive = next(d for d in system.managers[0].virtual_media.get_members() if sushy.VirtualMediaType.CD in d.media_types)
drive.insert_media("http://images.invalid/live.iso")
system.set_system_boot_options(sushy.BootSource.CD, sushy.BootSourceOverrideEnabled.ONCE, sushy.BootSourceOverrideMode.UEFI)
system.reset_system(sushy.ResetType.ON)
drive.refresh()
drive.eject_media()
system.refresh()
result = [system.power_state.value, system.memory_summary.size_gib, list(system.ethernet_interfaces.summary)]
`;

needs("bmc")("the Redfish simulator", () => {
  test("is accepted by sushy, on paths that it has to discover", async () => {
    const lab = await simulator({ opaquePaths: true, etags: "required" });
    const [server] = lab.servers;
    expect(await withSushy(lab, BOOT_AN_ISO)).toEqual(["On", 128, [server.mac]]);
    expect(server.boots).toEqual([{ from: "Cd", mode: "UEFI", images: ["http://images.invalid/live.iso", undefined] }]);
    expect([server.drives[0].image, lab.sessions.size]).toEqual([undefined, 0]);
  });

  test.for(["Supermicro X12", "Nokia"])("as %s boots an ISO by sushy's workarounds", async (vendor) => {
    const lab = await simulator({ vendor });
    await withSushy(lab, BOOT_AN_ISO);
    expect(lab.servers[0].boots).toMatchObject([{ from: "Cd" }]);
  });

  test("has tasks that sushy can follow", async () => {
    const lab = await simulator({ tasks: true });
    const script = `
path = root.get_system()._actions.reset.target_uri
root._conn.post(path, data={"ResetType": "On"}, blocking=True)
result = root.get_system().power_state.value`;
    expect(await withSushy(lab, script)).toBe("On");
  });

  test("is accepted by redfishtool, and refuses its wrong password", async () => {
    const lab = await simulator({ systems: 2, etags: "required" });
    const second = (...args) => redfishtool(lab, "-A", "Session", "Systems", "-I", "node1", ...args);
    await second("setBootOverride", "Once", "Pxe");
    await second("reset", "On");
    expect(JSON.parse(await second("get"))).toMatchObject({ Id: "node1", PowerState: "On" });
    expect(lab.servers.map(({ boots }) => boots.map(({ from }) => from))).toEqual([[], ["Pxe"]]);
    expect(JSON.parse(await redfishtool(lab, "Managers", "list")).Members).toHaveLength(2);
    await expect(redfishtool({ ...lab, password: "wrong" }, "Systems", "list")).rejects.toThrow("401");
  });
});
