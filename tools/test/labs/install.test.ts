import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { listenOnLoopback } from "../../src/process/ports.ts";
import { run } from "../../src/process/run.ts";
import { services } from "../../src/services/catalog.ts";
import { ensureServices } from "../../src/services/ensure.ts";
import { findOnPath, missingPrograms } from "../../src/services/locate.ts";
import { installKubernetesRelease } from "../../src/services/releases.ts";

const sha256 = (content) => createHash("sha256").update(content).digest("hex");
const script = (name) => `#!/bin/sh\necho ${name}\n`;

describe.runIf(process.platform === "linux")("installing Kubernetes from its releases", () => {
  const build = `etcd-v3.5.21-linux-${process.arch === "x64" ? "amd64" : process.arch}`;
  let folder, lab, files, server, kubernetes;
  const ensure = () => ensureServices({ wanted: [kubernetes], lab });

  async function publishedFiles() {
    await mkdir(join(folder, build));
    await writeFile(join(folder, build, "etcd"), script("etcd"), { mode: 0o755 });
    await run("tar", ["-czf", join(folder, "archive"), "-C", folder, build]);
    const archive = await readFile(join(folder, "archive"));
    const published = {
      [`${build}.tar.gz`]: archive,
      SHA256SUMS: `${sha256("other")}  etcd-other.zip\n${sha256(archive)}  ${build}.tar.gz\n`,
    };
    for (const name of ["kube-apiserver", "kube-controller-manager", "kubectl"]) {
      Object.assign(published, { [name]: script(name), [`${name}.sha256`]: sha256(script(name)) });
    }
    return published;
  }

  beforeEach(async () => {
    folder = await mkdtemp(join(tmpdir(), "ironherd-install-"));
    lab = join(folder, "lab");
    files = await publishedFiles();
    server = createServer((request, response) => {
      const file = files[basename(request.url)];
      response.writeHead(file ? 200 : 404).end(file);
    });
    const site = `http://127.0.0.1:${await listenOnLoopback(server)}`;
    const installRelease = (prefix) => installKubernetesRelease(prefix, { kubernetes: site, etcd: site });
    kubernetes = { ...services.kubernetes, installRelease };

    // A PATH with neither conda nor Kubernetes on it.
    for (const tool of ["tar", "gzip"]) await symlink(findOnPath(tool), join(folder, tool));
    vi.stubEnv("PATH", folder);
  });

  afterEach(async () => {
    vi.unstubAllEnvs();
    server.close();
    await rm(folder, { recursive: true });
  });

  test("gives programs that run, and downloads them once", async () => {
    expect(await ensure()).toEqual([]);
    for (const name of kubernetes.programs) {
      expect(await run(join(lab, "kubernetes/bin", name), [])).toBe(`${name}\n`);
    }
    files = {};
    expect(await ensure()).toEqual([]);
  });

  test.for([
    ["a binary differs from its checksum", { kubectl: "altered" }, /Checksum mismatch for .*kubectl/],
    ["the archive differs from its checksum", { [`${build}.tar.gz`]: "altered" }, /Checksum mismatch for .*etcd/],
    ["the archive has no checksum", { SHA256SUMS: `${sha256("other")}  etcd-other.zip\n` }, /no checksum for etcd/],
    ["a checksum is not published", { "kubectl.sha256": undefined }, /kubectl.sha256: HTTP 404/],
  ])("leaves nothing when %s", async ([, changes, reason]) => {
    Object.assign(files, changes);
    expect(await ensure()).toMatchObject([{ service: "kubernetes", reason: expect.stringMatching(reason) }]);
    expect(await readdir(lab)).toEqual([]);
  });

  test("gives the reason and a remedy when the server is down", async () => {
    await once(server.close(), "close");
    const [{ reason, remedy }] = await ensure();
    expect(reason).toMatch(/Could not download .*ECONNREFUSED/);
    expect(remedy).toContain("micromamba");
    expect(await readdir(lab)).toEqual([]);
  });

  test("shows no program until the install has finished", async () => {
    let missingMeanwhile;
    const { installRelease } = kubernetes;
    kubernetes.installRelease = async (prefix) => {
      await installRelease(prefix);
      missingMeanwhile = missingPrograms(kubernetes, lab);
    };
    await ensure();
    expect(missingMeanwhile).toEqual(kubernetes.programs);
    expect(missingPrograms(kubernetes, lab)).toEqual([]);
  });
});
