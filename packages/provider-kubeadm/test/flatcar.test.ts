import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { readContainerLinuxConfig } from "../src/api/container-linux.ts";
import { kubeadmCluster, kubeadmFleet } from "./support/fleet.ts";

const additionalConfig = readFileSync(new URL("fixtures/container-linux.yaml", import.meta.url), "utf8");

async function ignitionFor(config) {
  const fleet = await kubeadmFleet();
  await fleet.apply(...kubeadmCluster({ replicas: 1, kubeadmConfigSpec: { format: "ignition", ...config } }));
  const [machine] = await fleet.settled();
  return JSON.parse(await fleet.secretText(machine.metadata.name));
}

test("a Container Linux Config is appended to kubeadm's own, as Ignition 2.3", async () => {
  const { ignition, storage, systemd, networkd, passwd } = await ignitionFor({
    ignition: { containerLinuxConfig: { additionalConfig, strict: true } },
    mounts: [["DATA", "/data"]],
    diskSetup: { filesystems: [{ device: "/dev/sde", filesystem: "ext4", label: "DATA" }] },
  });
  const file = (path) => storage.files.find((entry) => entry.path === path);
  const textOf = (path) => Buffer.from(file(path).contents.source.split(",")[1], "base64").toString();

  expect(ignition).toMatchObject({ version: "2.3.0", timeouts: { httpTotal: 30 }, config: { append: [{}] } });
  expect(storage.files.filter(({ filesystem }) => filesystem !== "root")).toMatchObject([{ path: "/opt/tool" }]);
  expect(textOf("/etc/kubeadm.sh")).toContain("kubeadm init");
  expect([file("/etc/fstab").append, textOf("/etc/fstab")]).toEqual([true, "LABEL=DATA /data auto defaults 0 0\n"]);
  expect([file("/etc/motd").mode, textOf("/etc/motd")]).toEqual([0o600, '100% "quoted" 日本語\n']);
  expect(file("/opt/tool").contents.verification).toEqual({ hash: `sha512-${"ab".repeat(64)}` });
  expect(textOf("/etc/coreos/update.conf")).toBe('GROUP=beta\nREBOOT_STRATEGY="off"\n');
  expect(storage.disks[0].partitions).toMatchObject([{ sizeMiB: 2_048, startMiB: 1 }, { sizeMiB: 0 }]);
  expect(storage.filesystems.map(({ name, mount }) => [name, mount.device])).toEqual([
    ["DATA", "/dev/sde"],
    ["data", "/dev/md/mirror"],
  ]);
  expect(systemd.units.filter(({ name }) => name === "kubeadm.service")).toMatchObject([
    { contents: expect.stringContaining("ExecStart") },
    { dropins: [{ name: "10-wait.conf" }] },
  ]);
  expect([networkd.units.length, passwd.users[0].noCreateHome]).toEqual([1, true]);
});

test("an empty one leaves the result at Ignition 3.2", async () => {
  const { ignition } = await ignitionFor({
    ignition: { containerLinuxConfig: { additionalConfig: "", strict: true } },
  });
  expect(ignition.version).toBe("3.2.0");
});

test("an unknown field is a warning, and line endings, a byte order mark and empty values change nothing", () => {
  expect(readContainerLinuxConfig("sytemd: {}").problems).toMatchObject([{ path: ["sytemd"], warning: true }]);
  const clean = readContainerLinuxConfig(additionalConfig);
  expect(readContainerLinuxConfig(`\uFEFF${additionalConfig}docker:\n`.replaceAll("\n", "\r\n"))).toEqual(clean);
});
