import { describe, expect, test } from "vitest";
import { applyManifests, findKind, listAll, Machine, planManifests, prepareManifests } from "../../src/index.ts";
import { names, put, twoStores } from "../move/world.ts";
import { cluster, INFRA, newFleet, pool, sourceOf } from "../support/fleet.ts";

const object = (apiVersion, kind, name, rest = {}) => ({ apiVersion, kind, metadata: { name }, ...rest });
const RBAC = "rbac.authorization.k8s.io/v1";
const COMPANIONS = [
  object("v1", "ServiceAccount", "autoscaler"),
  object(RBAC, "Role", "system:autoscaler", { rules: [] }),
  object(RBAC, "ClusterRole", "reader", { rules: [] }),
  object("apps/v1", "Deployment", "autoscaler", { spec: { replicas: 1 } }),
  object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "cni", { spec: { interval: "5m" } }),
];

async function applyTo(store, registry, objects) {
  for await (const _ of applyManifests(store, await prepareManifests([sourceOf(objects)], { store, registry })));
}

describe("companion objects", () => {
  test("are listed by plan, kept by the embedded store, and keep no cluster from coming up", async () => {
    const fleet = await newFleet();
    const input = [...cluster(), pool(1), ...COMPANIONS];
    const { notes, totals } = await fleet.plan(...input);
    expect(totals.create).toBe(1);
    expect(notes).toEqual([
      expect.stringMatching(
        /^5 objects .*Role system:autoscaler.*HelmRelease cni\) have no effect.*embedded store keeps/,
      ),
    ]);

    await fleet.apply(...input);
    expect(await fleet.settled()).toHaveLength(1);
    expect(new Set(await fleet.apply(...COMPANIONS))).toEqual(new Set(["unchanged"]));
    const releases = findKind(fleet.registry, "helmreleases", (await fleet.store.catalog()).types);
    expect((await listAll(fleet.store, releases)).items).toMatchObject([{ spec: { interval: "5m" } }]);
  });

  test("move with their namespace, and not with one cluster", async () => {
    const { source, target, options, move } = await twoStores();
    await applyTo(source, options.registry, [...cluster(), ...COMPANIONS]);
    const companionsIn = async (store) => (await names(store)).filter((name) => /autoscaler|reader|cni/.test(name));

    const { objects } = await move({ dryRun: true, clusters: ["demo"] });
    expect(objects.filter(({ name, action }) => /autoscaler|reader|cni/.test(name) && action !== "leave")).toEqual([]);
    await move();
    expect([await companionsIn(source), (await companionsIn(target)).length]).toEqual([[], 5]);
  });

  test("do not move to a store where their kind has another scope", async () => {
    const { source, target, options, move } = await twoStores();
    await applyTo(source, options.registry, [...cluster(), object("kyverno.io/v1", "Wide", "one")]);
    await put(target, "kyverno.io/v1", "Wide", "other", { namespace: null });
    await expect(move()).rejects.toThrow("Wide is cluster-scoped in");
  });

  test.each([
    [object("v1", "Secrets", "a"), "did you mean Secret?"],
    [object("v1", "ServiceAcount", "a"), "did you mean ServiceAccount?"],
    [object("v1", "Deployment", "a"), "Deployment in v1 is not a kind"],
    [object("apps/v1", "MachineDeployment", "a"), "apiVersion must be cluster.x-k8s.io/v1beta2"],
    [object("cluster.x-k8s.io/v1beta2", "Fleet", "a"), "is not a kind"],
    [object(`${INFRA}/v1alpha1`, "SimulatedClustr", "a"), "did you mean SimulatedCluster?"],
    [object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a"), "spec is required"],
    [object("apps/v1", "Deployment", "Capital"), "metadata.name must be lower-case"],
    [object("helm.toolkit.fluxcd.io/v2beta1", "HelmRelease", "a"), "must be helm.toolkit.fluxcd.io/v2, as the store"],
  ])("a mistake is still refused: $1", async (mistaken, message) => {
    const fleet = await newFleet();
    await fleet.apply(...COMPANIONS);
    await expect(fleet.apply(mistaken)).rejects.toThrow(message);
  });
});

describe("another provider's control plane and bootstrap", () => {
  const CONTROL_PLANE = "controlplane.cluster.x-k8s.io";
  const BOOTSTRAP = "bootstrap.cluster.x-k8s.io";
  const machineTemplate = { infrastructureRef: { kind: "SimulatedMachineTemplate", name: "small" } };
  const rke2 = (spec = {}) => [
    ...cluster({ controlPlaneRef: { apiGroup: CONTROL_PLANE, kind: "RKE2ControlPlane", name: "cp" } }),
    object(`${CONTROL_PLANE}/v1beta1`, "RKE2ControlPlane", "cp", {
      spec: { replicas: 3, version: "v1.34.0+rke2r1", machineTemplate, ...spec },
    }),
    object(`${BOOTSTRAP}/v1beta1`, "RKE2ConfigTemplate", "agent", { spec: { template: { spec: {} } } }),
    pool(2, {
      machine: { bootstrap: { configRef: { apiGroup: BOOTSTRAP, kind: "RKE2ConfigTemplate", name: "agent" } } },
    }),
  ];
  const preview = (fleet, objects) => prepareManifests([sourceOf(objects)], { ...fleet, readOnly: true });

  async function running() {
    const fleet = await newFleet();
    for await (const _ of applyManifests(fleet.store, await preview(fleet, rke2().slice(0, -1))));
    for (const name of ["cp-a", "cp-b", "cp-c"]) {
      const labels = { "cluster.x-k8s.io/control-plane": "" };
      const spec = { ...pool(1).spec.template.spec };
      await fleet.store.create(Machine, { metadata: { namespace: "default", name, labels }, spec });
    }
    return async (spec) => (await planManifests(await preview(fleet, rke2(spec).slice(0, -1)), fleet)).pools;
  }

  test("plan counts their Machines, and up names the controllers that the embedded store lacks", async () => {
    const fleet = await newFleet();
    const prepared = await preview(fleet, rke2());
    expect((await planManifests(prepared, fleet)).totals.create).toBe(5);
    expect(prepared.warnings).toHaveLength(2);
    await expect(fleet.apply(...rke2())).rejects.toThrow(
      /cp needs the control-plane controller of the RKE2 provider.*\n.*agent needs the bootstrap controller/,
    );
    expect(await fleet.list(Machine)).toEqual([]);
  });

  test("plan follows the contract's fields, and says what it cannot know", async () => {
    const plan = await running();
    expect(await plan({})).toEqual([]);
    expect(await plan({ replicas: 5 })).toMatchObject([{ create: 2, changes: [], notes: [] }]);
    expect(await plan({ replicas: 1 })).toMatchObject([{ changes: [{ action: "delete", machines: { length: 2 } }] }]);
    expect(await plan({ version: "v1.35.0+rke2r1" })).toMatchObject([
      {
        create: 0,
        changes: [{ action: "replace", machines: ["cp-a", "cp-b", "cp-c"], causes: [{ field: "spec.version" }] }],
        notes: [expect.stringContaining("its own provider decides")],
      },
    ]);
    expect(await plan({ serverConfig: { cni: "cilium" } })).toMatchObject([
      { changes: [], notes: [expect.stringContaining("cannot say what the edit to spec.serverConfig.cni will do")] },
    ]);
  });

  test("one without a machine template has no Machines", async () => {
    const fleet = await newFleet();
    const { pools } = await planManifests(await preview(fleet, rke2({ machineTemplate: undefined })), fleet);
    expect(pools[0]).toMatchObject({ name: "cp", create: 0, notes: [expect.stringContaining("without Machines")] });
  });
});
