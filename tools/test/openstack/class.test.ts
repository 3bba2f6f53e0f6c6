import { needs, startKubernetes } from "@ironherd/tools";
import { expect, onTestFinished, test } from "vitest";
import { object } from "../support/kubeadm.ts";
import { BRISK, labFolder, labProject } from "../support/openstack-lab.ts";
import { playGuests } from "../support/openstack-lifecycle.ts";
import { upstreamClass, withImageName } from "../support/upstream-classes.ts";
import { newUser } from "../support/user.ts";

needs(
  "shared",
  "kubernetes",
  "kubeadm",
)("upstream's class on a real OpenStack", () => {
  test.runIf(labFolder)("comes up, and leaves nothing", { timeout: 600_000 }, async () => {
    const [project, workload] = await Promise.all([labProject(), startKubernetes()]);
    onTestFinished(() => workload.stop());
    const [before, { variables }] = [await project.listing(), project];
    const { cluster, others } = withImageName(
      upstreamClass("openstack", { ...variables, WORKER_MACHINE_COUNT: "1" }),
      variables.OPENSTACK_IMAGE_NAME,
    );
    // The class finds the external network by a name that the lab's need not have.
    const { spec } = others.find(({ kind }) => kind === "OpenStackClusterTemplate").spec.template;
    spec.externalNetwork = { id: variables.OPENSTACK_EXTERNAL_NETWORK_ID };
    const secrets = [
      object("v1", "Secret", "dev-test-cloud-config", { data: { "clouds.yaml": variables.OPENSTACK_CLOUD_YAML_B64 } }),
      object("v1", "Secret", "demo-kubeconfig", { stringData: { value: workload.kubeconfigFor("tenant") } }),
    ];
    const [user, guests] = [newUser({ env: BRISK }), playGuests(project, workload)];
    await user.ironherd("up", "-f", user.save("class.yaml", [...secrets, ...others, cluster]), "--timeout=8m");
    const { servers } = await project.api("GET", "compute/v2.1/servers/detail");
    const machines = await user.list("machines");
    expect(servers.map(({ id, status }) => `openstack:///${id} ${status}`).sort()).toEqual(
      machines.map((machine) => `${machine.spec.providerID} ACTIVE`).sort(),
    );
    expect([machines.map(({ status }) => status.phase), guests.failure()]).toEqual([["Running", "Running"], undefined]);
    await user.ironherd("delete", "cluster", "demo", "--yes");
    expect(await project.listing()).toEqual(before);
  });
});
