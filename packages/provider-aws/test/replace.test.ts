// The real kubectl against a real API server, on upstream's CRDs, which prune what they do not know.

import { Annotation, Cluster, Machine, openStore } from "@ironherd/core";
import { AWSCluster, AWSMachine } from "@ironherd/provider-aws";
import { needs, startKubernetes } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { added, INFRA, managedCluster, sharedAccount, zones } from "./support/account.ts";

const CRDS = [
  ...["clusters", "machines", "machinesets", "machinedeployments", "machinehealthchecks", "machinedrainrules"].map(
    (plural) => `cluster.x-k8s.io_${plural}`,
  ),
  ...["awsclusters", "awsmachines", "awsmachinetemplates", "awsclustercontrolleridentities"].map(
    (plural) => `${INFRA}_${plural}`,
  ),
];

needs(
  "kubernetes",
  "moto",
  "shared",
)("kubectl replace", () => {
  const open = sharedAccount();

  test("of a whole manifest builds nothing twice and leaks nothing, with or without a manager", async () => {
    const lab = await startKubernetes();
    onTestFinished(() => lab.stop());
    await lab.installUpstreamCrds(CRDS);
    const store = await openStore({ home: "kubernetes", kubeconfigs: [lab.kubeconfig] });
    onTestFinished(() => store.close());
    const account = await open({ store, speed: 1 });
    const before = await account.moto.holdings();
    const manifest = Object.values(managedCluster(zones(1))).map((object) => JSON.stringify(object));
    const kubectl = (verb) => lab.kubectl([verb, "-f", "-"], manifest.join("\n"));
    const marks = async () =>
      (await Promise.all([Cluster, AWSCluster, AWSMachine].map(account.list))).flat().map(({ metadata, spec }) => ({
        identity: metadata.annotations?.[Annotation.identity],
        finalizers: metadata.finalizers,
        id: spec.providerID ?? spec.network?.vpc?.id,
      }));

    await kubectl("create");
    const manager = account.manage();
    await account.built(2);
    const [built, made] = [await marks(), added(before, await account.moto.holdings())];
    expect(made).toMatchObject({ Vpcs: 1, Instances: 2 });

    await kubectl("replace");
    await expect.poll(marks).toEqual(built);
    await manager.stop();
    await kubectl("replace");
    expect(await marks()).not.toEqual(built);
    account.manage();
    await expect.poll(marks).toEqual(built);
    await expect.poll(async () => (await account.get(Machine, "head")).spec.providerID).toBeDefined();
    expect(added(before, await account.moto.holdings())).toEqual(made);

    await account.destroy();
    expect(added(before, await account.moto.holdings())).toEqual({});
  });
});
