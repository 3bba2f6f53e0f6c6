import { Registry } from "@ironherd/core";
import { installationManifests } from "@ironherd/core/engine";
import openstack from "@ironherd/provider-openstack";
import { expect, test } from "vitest";
import { cluster, fakeFleet, machine } from "../../../tools/test/support/openstack.ts";
import { OrcImage } from "../src/image.ts";

test("a machine waits for the Image that it names, says why, and boots from its ID", async () => {
  const { up, apply, all, store, readyOf, poll } = await fakeFleet();
  await up(cluster(), 0);
  await apply(...machine("a", { image: { imageRef: { name: "node" } } }));
  const waitsFor = (words) => poll(async () => (await readyOf("a"))?.message).toContain(words);
  await waitsFor("Image node in openstack.k-orc.cloud, which does not exist");

  const [{ id }] = all("images");
  const { metadata } = await store.create(OrcImage, { metadata: { namespace: "default", name: "node" } });
  const report = (available) =>
    store.patch(
      OrcImage,
      metadata,
      { status: { id, conditions: [{ type: "Available", ...available }] } },
      { subresource: "status" },
    );
  await report({ status: "False", message: "uploading" });
  await waitsFor("is not available: uploading");
  expect(all("servers")).toEqual([]);
  await report({ status: "True" });
  await poll(() => all("servers")).toMatchObject([{ imageRef: id }]);
});

test("an installed manager may read Images", () => {
  const rules = installationManifests({ registry: new Registry([openstack]), manager: { image: "a" } }).flatMap(
    (one) => one.rules ?? [],
  );
  expect(rules).toContainEqual({ apiGroups: [OrcImage.group], resources: ["images"], verbs: ["get", "list", "watch"] });
});
