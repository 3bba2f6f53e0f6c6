import { execFileSync } from "node:child_process";
import * as core from "@ironherd/core";
import { Cluster, cloudConfigProvider, ConfigMap, HostedCluster, Infrastructure, Secret } from "@ironherd/core";
import { simulatedProvider } from "@ironherd/core/testing";
import { needs, programPath } from "@ironherd/tools";
import { describe, expect, test } from "vitest";
import { Event } from "../../src/api/kinds/builtin.ts";
import { cloudFlags } from "../../src/modules/hosted/cloud-config/flags.ts";
import { cluster, namesOf, newFleet, pool, runningFleet, sourceOf } from "../support/fleet.ts";
import { hostedCluster, nodePool, runningHosted, secret } from "../support/hosted.ts";
import { AS_SAVED } from "../support/saved.ts";

const configMap = (data, metadata = {}, more = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name: "conf", ...metadata },
  data,
  ...more,
});
const inSystem = (store, type, name = "cloud-config") => store.get(type, { namespace: "kube-system", name });

describe("of a cluster", () => {
  test("reaches it with the provider's part; credentials stay in Secrets; no edit replaces a machine", async () => {
    const config = async ({ text, cluster: { secret: read } }) => {
      const key = core.secretBytes(await read("demo-credentials"), "key");
      return { text: `${text}[Provider]\n`, secretFiles: { "cloud.conf": `${text}password=canary-${key}\n` } };
    };
    const platform = { ...simulatedProvider.platform, cloud: { name: "acme", config } };
    const declared = hostedCluster({ version: "v1.32.1", cloudConfig: { name: "conf", key: "config" } });
    const fleet = await runningHosted([declared, nodePool(), configMap({ config: "one\n", "ca.pem": "pem" })], {
      providers: [{ ...simulatedProvider, platform }],
    });
    const before = namesOf(await fleet.machines());
    const workload = await fleet.workload();
    await expect
      .poll(() => inSystem(workload, ConfigMap))
      .toMatchObject({ data: { "cloud.conf": "one\n[Provider]\n", "ca.pem": "pem" } });

    await fleet.apply(configMap({ config: "two\n" }), secret("cloud", { key: "second" }));
    await expect
      .poll(async () => core.secretBytes(await inSystem(workload, Secret), "cloud.conf")?.toString())
      .toBe("two\npassword=canary-second\n");
    expect((await inSystem(workload, ConfigMap)).data).toEqual({ "cloud.conf": "two\n[Provider]\n" });
    expect((await inSystem(workload, ConfigMap, "cloud-controller-flags")).data).toEqual({
      CLOUD_PROVIDER: "acme",
      CLOUD_CONFIG: "/etc/kubernetes/cloud.conf",
    });
    expect((await fleet.get(HostedCluster, "demo")).status.cloudFlags.apiServer).toEqual({
      "cloud-provider": "external",
    });
    expect(namesOf(await fleet.settled())).toEqual(before);
    const ignition = (await fleet.listTarget(Secret)).find(({ metadata }) => metadata.name.includes("user-data"));
    const { files } = JSON.parse(core.secretBytes(ignition, "value")).storage;
    expect(files.at(-1).contents.source).toBe(`data:;base64,${btoa("two\n[Provider]\n")}`);
  });

  test("a plain Cluster names it in an annotation; a missing key is an error by name, and drift is mended", async () => {
    const fleet = await runningFleet([pool(1), configMap({ config: "one" })]);
    const [declared] = cluster();
    const annotated = (value) => ({
      ...declared,
      metadata: { name: "demo", annotations: { "ironherd.io/cloud-config": value } },
    });
    await fleet.apply(annotated("conf/typo"));
    const delivered = async () => fleet.condition(Cluster, "demo", "CloudConfigDelivered");
    await expect
      .poll(delivered)
      .toMatchObject({ status: "False", message: 'The ConfigMap default/conf has no key "typo"' });
    await fleet.apply(annotated("conf/config"));
    await expect.poll(delivered).toMatchObject({ status: "True" });

    const workload = await fleet.nodes();
    await workload.delete(ConfigMap, { namespace: "kube-system", name: "cloud-config" });
    await expect.poll(() => inSystem(workload, ConfigMap)).toMatchObject({ data: { "cloud.conf": "one" } });
    await expect
      .poll(async () => (await fleet.list(Event)).map(({ source }) => source.component))
      .toContain("ironherd-cloud-config");
  });

  needs("kubernetes", "kubeadm")("flags", () => {
    test.each([
      ["kubelet", "kubeadm", "kubelet"],
      ["apiServer", "kubernetes", "kube-apiserver"],
      ["controllerManager", "kubernetes", "kube-controller-manager"],
    ])("the real %s accepts those for its version", (component, service, program) => {
      const run = (...args) => execFileSync(programPath(service, program), args, { encoding: "utf8", stdio: "pipe" });
      const asArgs = (flags) => Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
      const version = run("--version").split(" ")[1];
      expect(run(...asArgs(cloudFlags("aws", version)[component]), "--version")).toContain(version);
      // Which shows that an unknown flag would have been noticed.
      expect(() => run("--cloud-nonsense=x", "--version")).toThrow("unknown flag");
    });
  });
});

describe("of an Infrastructure", () => {
  const infrastructure = (
    cloudConfig,
    status = { infrastructureName: "prod-x7", platformStatus: { type: "None" } },
  ) => ({
    apiVersion: "config.openshift.io/v1",
    kind: "Infrastructure",
    metadata: { name: "cluster" },
    spec: { cloudConfig },
    status,
  });
  const source = (data, more = {}) => configMap(data, { namespace: "openshift-config" }, more);
  const named = { name: "conf", key: "config" };

  async function openshift(...objects) {
    const fleet = await newFleet({ providers: [simulatedProvider, cloudConfigProvider] });
    await fleet.apply(...objects);
    fleet.manage();
    const result = () =>
      fleet.store.get(ConfigMap, { namespace: "openshift-config-managed", name: "kube-cloud-config" });
    return {
      ...fleet,
      result,
      warning: async () =>
        (await fleet.list(Event)).map(({ message, source: from }) => `${from.component}: ${message}`),
    };
  }

  test("is kept in step; a missing key or source is an error that leaves the last copy; empty is normal", async () => {
    const fleet = await openshift(
      infrastructure(named),
      source({ config: "one", "ca.pem": "pem" }, { binaryData: { blob: "AAEC" } }),
    );
    await expect
      .poll(fleet.result)
      .toMatchObject({ data: { "cloud.conf": "one", "ca.pem": "pem" }, binaryData: { blob: "AAEC" } });
    await fleet.apply(source({ config: "two" }));
    await expect
      .poll(async () => [(await fleet.result()).data, (await fleet.result()).binaryData])
      .toEqual([{ "cloud.conf": "two" }, undefined]);

    await fleet.apply(source({ other: "x" }));
    await expect
      .poll(fleet.warning)
      .toEqual(['ironherd-kube-cloud-config: The ConfigMap openshift-config/conf has no key "config"']);
    expect((await fleet.result()).data).toEqual({ "cloud.conf": "two" });
    await fleet.apply(infrastructure(undefined));
    await expect.poll(fleet.result).toBeUndefined();
  });

  test("platform and name cannot change, through up or behind its back", async () => {
    const fleet = await openshift(infrastructure(named), source({ config: "one" }));
    await expect.poll(fleet.result).toBeDefined();
    await expect(fleet.apply(infrastructure(named, { infrastructureName: "other" }))).rejects.toThrow(
      "status.infrastructureName cannot be changed; it is prod-x7",
    );
    await fleet.store.patch(
      Infrastructure,
      { name: "cluster" },
      { status: { platformStatus: { type: "AWS" } } },
      { subresource: "status" },
    );
    await expect
      .poll(fleet.warning)
      .toEqual(["ironherd-kube-cloud-config: The platform cannot be changed: set it back to None"]);
  });

  test.for(AS_SAVED)("reads the same %s", async ([, save]) => {
    const binaryData = { config: save("[Global]\nregion = Zürich\n").toString("base64") };
    const objects = [infrastructure(named), source(undefined, { binaryData })];
    const { data } = await core.renderKubeCloudConfig([sourceOf(objects)], new core.Registry());
    const lines = data["cloud.conf"].split(/ *\r?\n/).filter((line) => /^[^#]/.test(line));
    expect(lines).toEqual(["[Global]", "region = Zürich"]);
  });

  test("the controller is opt-in", async () => {
    await expect((await newFleet()).apply(infrastructure(named))).rejects.toThrow('needs "--provider cloud-config"');
  });

  test.each([
    [[source({ config: "x" })], 'no Infrastructure named "cluster"'],
    [[infrastructure(named)], "The ConfigMap openshift-config/conf does not exist"],
    [[infrastructure(named), source({ config: "x", "cloud.conf": "y" })], "would be overwritten"],
    [[infrastructure(named), source(undefined, { binaryData: { config: btoa("Zürich") } })], "save it as UTF-8"],
    [[infrastructure({ name: 5 })], "spec.cloudConfig.name must be text"],
  ])("offline, bad input is named: %#", async (objects, message) => {
    await expect(core.renderKubeCloudConfig([sourceOf(objects)], new core.Registry())).rejects.toThrow(message);
  });
});
