import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, truncateSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { whenThisProcessDies } from "@ironherd/tools";
import Sqlite from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { providerIDsOf, quickstartOf, WORKERS } from "../support/quickstart.ts";
import { newUser } from "../support/user.ts";

const DISK_BYTES = 24 * 2 ** 20;

/** A file system of its own, which only root can mount. */
function smallDisk(skip) {
  const folder = mkdtempSync(join(tmpdir(), "ironherd-disk-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const { status, stderr } = spawnSync("mount", ["-t", "tmpfs", "-o", `size=${DISK_BYTES}`, "tmpfs", folder]);
  if (status !== 0) skip(`cannot mount a tmpfs: ${stderr}`);
  const cancel = whenThisProcessDies("umount", "--lazy", folder);
  onTestFinished(() => {
    spawnSync("umount", ["--lazy", folder]);
    cancel();
  });

  const ballast = join(folder, "ballast");
  return {
    folder,
    fill(bytesLeft) {
      expect(() => writeFileSync(ballast, Buffer.alloc(DISK_BYTES, 1))).toThrow("ENOSPC");
      truncateSync(ballast, statSync(ballast).size - bytesLeft);
    },
    free: () => rmSync(ballast),
  };
}

test("a disk that fills up under the embedded store is named, costs no machine, and needs no restart", async ({
  skip,
}) => {
  const disk = smallDisk(skip);
  const user = newUser({ flags: ["--state", join(disk.folder, "state")] });
  const quickstart = quickstartOf(user);
  await user.ironherd("up", "-f", quickstart.file);
  await user.ironherd("scale", WORKERS, "--replicas", "30", "--no-wait");

  // The write-ahead log would otherwise have room of its own, from the commands before.
  const database = new Sqlite(join(disk.folder, "state", "ironherd.db"));
  database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  database.close();
  // Enough for a part of the scale-up.
  disk.fill(2 ** 20);
  const manager = user.start(["run"]);
  await expect.poll(() => manager.output.stderr).toMatch(/cannot use the embedded store in .*disk is full/);
  expect(await quickstart.launches()).toBeLessThan(31);
  const large = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }, data: { a: "a".repeat(200_000) } };
  expect(await user.run(["up", "-f", user.save("large.yaml", [large])])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/error: cannot use the embedded store in .*disk is full/),
  });

  disk.free();
  expect((await user.ironherd("rollout", "status", WORKERS)).stdout).toContain("has rolled out");
  expect(await quickstart.instances()).toEqual(providerIDsOf(await user.list("machines")));
  expect(await quickstart.launches()).toBe(31);
  expect(await manager.kill("SIGTERM")).toMatchObject({ code: 0 });
});
